#include "pipeline/records/features.h"

#include <algorithm>

namespace warmstore::pipeline {
namespace {

using Form = Feature::Form;

Shape Joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// Its text is not owned.
Array ValuesOf(const Column& column, DType dtype) {
  int64_t count = 0;
  for (const int64_t own : column.counts) count += std::max<int64_t>(own, 0);
  if (count == 0) return {dtype, {0}};
  const Array values(column.dtype, {count});
  CopyBytes(AsBytes(column.values), values.at(0));
  return column.dtype == dtype ? values : CastExactly(values, dtype);
}

Array AssembleFixed(const Feature& feature, const Column& column, const Array& values,
                    const Shape& batch) {
  const int64_t size = Product(feature.shape, 0);
  if (std::ranges::all_of(column.counts, [&](int64_t count) { return count == size; })) {
    return values.View(Joined(batch, feature.shape));
  }
  Array result(feature.dtype, Joined(batch, feature.shape));
  int64_t taken = 0;
  for (int64_t record = 0; record < std::ssize(column.counts); ++record) {
    const int64_t count = column.counts[record];
    if (count == Column::kMissing && !feature.default_value)
      Refuse("it is missing, and has no default_value");
    if (count == Column::kMissing) {
      result.CopyFrom(*feature.default_value, 0, record * size, size);
      continue;
    }
    if (count != size)
      Refuse("it has {} values, where shape {} takes {}", count, ToString(feature.shape), size);
    result.CopyFrom(values, std::exchange(taken, taken + size), record * size, size);
  }
  return result;
}

Array AssembleSequences(const Feature& feature, const Column& column, const Array& values,
                        Shape batch) {
  const int64_t step = std::max<int64_t>(Product(feature.shape, 0), 1);
  int64_t longest = 0;
  for (const int64_t count : column.counts) {
    if (count == Column::kMissing && !feature.may_be_missing)
      Refuse("it is missing; set allow_missing");
    if (count > 0 && (count % step != 0 || Product(feature.shape, 0) == 0))
      Refuse("it has {} values, which is no multiple of shape {}", count, ToString(feature.shape));
    longest = std::max(longest, count);
  }
  batch.push_back(longest / step);
  if (column.counts.size() == 1) return values.View(Joined(batch, feature.shape));
  Array result = Filled(Joined(batch, feature.shape), *feature.default_value);
  int64_t taken = 0;
  for (int64_t record = 0; record < std::ssize(column.counts); ++record) {
    const int64_t count = std::max<int64_t>(column.counts[record], 0);
    result.CopyFrom(values, std::exchange(taken, taken + count), record * longest, count);
  }
  return result;
}

std::vector<Array> SparseIndex(const Column& column, int64_t size, const Shape& batch) {
  const Array indices(DType::kInt64, {size, std::ssize(batch) + 1});
  int64_t* next = indices.As<int64_t>().data();
  Shape shape = Joined(batch, {0});
  for (int64_t record = 0; record < std::ssize(column.counts); ++record) {
    shape.back() = std::max(shape.back(), column.counts[record]);
    for (int64_t i = 0; i < column.counts[record]; ++i) {
      if (!batch.empty()) *next++ = record;
      *next++ = i;
    }
  }
  return {indices, Array::Int64s(shape)};
}

Leaf Assemble(const Feature& feature, const Column& column, const Shape& batch) {
  Array values = ValuesOf(column, feature.dtype);
  if (feature.form == Form::kFixed)
    return AssembleFixed(feature, column, values, batch).WithOwnText();
  if (feature.form == Form::kSequence)
    return AssembleSequences(feature, column, values, batch).WithOwnText();
  values.OwnText();
  if (feature.form == Form::kSparse) return {values, SparseIndex(column, values.size(), batch)};
  if (batch.empty()) return values;
  std::vector<int64_t> splits = {0};
  for (const int64_t count : column.counts)
    splits.push_back(splits.back() + std::max<int64_t>(count, 0));
  return {values, {Array::Int64s(splits)}};
}

}  // namespace

Features::Features(const Site& site) {
  const std::vector<std::string>& names = site.attribute("names").texts;
  for (size_t i = 0; i < names.size(); ++i) {
    // The form, the dtype, whether it may be missing, its default's input or 0, and the shape.
    const std::vector<int64_t>& settings = site.attribute(fmt::format("feature{}", i)).ints;
    if (settings.size() < 4 || settings[0] < 0 || settings[0] > 3)
      Refuse("feature {} is malformed", Quoted(names[i]));
    Feature& feature = features_.emplace_back(
        Feature{names[i],
                static_cast<Form>(settings[0]),
                ZeroOf(OrFail(DTypeFromNumber(static_cast<int>(settings[1])))).dtype(),
                {settings.begin() + 4, settings.end()},
                settings[2] != 0});
    OrFail(Annotate(CheckShape(feature.shape), Quoted(feature.name)));
    if (feature.form == Form::kSequence) feature.default_value = ZeroOf(feature.dtype);
    if (settings[3] == 0 ||
        (site.compilation().environment == nullptr && !site.constant(settings[3])))
      continue;
    const std::optional<Array>& given = site.constant(settings[3]);
    if (!given || given->dtype() != feature.dtype ||
        given->size() != (feature.form == Form::kFixed ? Product(feature.shape, 0) : 1)) {
      Refuse("the default_value of {} does not fit its dtype and shape", Quoted(feature.name));
    }
    feature.default_value = given;
  }
}

Specs Features::SpecsFor(const Shape& batch) const {
  Specs specs;
  for (const Feature& feature : features_) {
    Spec& spec = specs.emplace_back(Spec{feature.dtype, batch});
    if (feature.form != Form::kFixed) spec.shape->push_back(kUnknownLength);
    if (feature.form <= Form::kSequence) spec.shape = Joined(*spec.shape, feature.shape);
    if (feature.form == Form::kSparse) spec.kind = Kind::kSparse;
    if (feature.form == Form::kRagged && !batch.empty()) {
      spec.kind = Kind::kRagged;
      spec.ragged_rank = 1;
    }
  }
  return specs;
}

void Features::Parse(const Array& records, RecordReader read, Leaf* out) const {
  thread_local std::vector<Column> reused;
  if (reused.size() < features_.size()) reused.resize(features_.size());
  const std::span<Column> columns(reused.data(), features_.size());
  for (Column& column : columns) {
    column.values.Resize(0);
    column.counts.clear();
  }
  for (const std::string_view record : records.strings()) {
    for (Column& column : columns) column.counts.push_back(Column::kMissing);
    read(record, features_, columns);
  }
  for (size_t i = 0; i < features_.size(); ++i) {
    InContext([&] { return "feature " + Quoted(features_[i].name); },
              [&] { out[i] = Assemble(features_[i], columns[i], records.shape()); });
  }
}

}  // namespace warmstore::pipeline
