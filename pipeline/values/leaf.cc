#include "pipeline/values/leaf.h"

#include <algorithm>

#include "absl/strings/str_replace.h"

namespace warmstore::pipeline {
namespace {

Array AsInt64(const Array& array) {
  return array.size() == 0 ? Array(DType::kInt64, array.shape())
                           : Array::Int64s(ToInts(array)).View(array.shape());
}

}  // namespace

bool Spec::operator==(const Spec& other) const {
  return dtype == other.dtype && shape == other.shape && kind == other.kind &&
         ragged_rank == other.ragged_rank &&
         (kind != Kind::kDataset || dataset->leaves == other.dataset->leaves);
}

std::string Spec::Describe() const {
  if (kind == Kind::kDataset) return "a dataset";
  const char* prefix = kind == Kind::kSparse ? "sparse " : kind == Kind::kRagged ? "ragged " : "";
  return fmt::format(
      "{}{} {}", prefix, NameOf(dtype),
      shape ? absl::StrReplaceAll(ToString(*shape), {{"-1", "?"}}) : "of unknown rank");
}

int64_t Spec::FirstLength() const {
  if (kind == Kind::kDataset || (shape && shape->empty()))
    Refuse("{} has no first axis", Describe());
  return shape ? shape->front() : kUnknownLength;
}

Spec Spec::WithoutFirstAxis() const {
  if (kind == Kind::kSparse && shape && shape->size() < 2)
    Refuse("the rows of {} would be sparse scalars", Describe());
  static_cast<void>(FirstLength());
  Spec row = *this;
  if (shape) row.shape->erase(row.shape->begin());
  row.is_ragged_row = kind == Kind::kRagged && --row.ragged_rank == 0;
  if (row.is_ragged_row) row.kind = Kind::kDense;
  return row;
}

Spec Spec::WithFirstAxis(int64_t length) const {
  if (kind == Kind::kDataset) Refuse("inner datasets cannot be batched; flat_map them first");
  Spec batch = *this;
  batch.is_ragged_row = false;
  if (shape) batch.shape->insert(batch.shape->begin(), length);
  if (kind == Kind::kRagged) ++batch.ragged_rank;
  return batch;
}

Spec SpecOf(const Array& array) { return {array.dtype(), array.shape()}; }

Spec SpecOf(DatasetType type) {
  return {.kind = Kind::kDataset, .dataset = std::make_shared<DatasetType>(std::move(type))};
}

bool IsKnown(const PartialShape& shape) {
  return shape && std::ranges::count(*shape, kUnknownLength) == 0;
}

Spec Relax(const Spec& a, const Spec& b) {
  if (a.kind != b.kind || a.dtype != b.dtype || a.ragged_rank != b.ragged_rank) {
    Refuse("{} and {} are not of one kind and dtype", a.Describe(), b.Describe());
  }
  if (a.kind == Kind::kDataset) {
    return SpecOf(DatasetType{.leaves = Relax(a.dataset->leaves, b.dataset->leaves),
                              .is_shuffled = a.dataset->is_shuffled || b.dataset->is_shuffled,
                              .depth = std::max(a.dataset->depth, b.dataset->depth),
                              .may_stall = a.dataset->may_stall || b.dataset->may_stall});
  }
  Spec either = a;
  either.is_ragged_row &= b.is_ragged_row;
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) {
    either.shape.reset();
    return either;
  }
  for (size_t axis = 0; axis < a.shape->size(); ++axis) {
    if ((*a.shape)[axis] != (*b.shape)[axis]) (*either.shape)[axis] = kUnknownLength;
  }
  return either;
}

Specs Relax(const Specs& a, const Specs& b) {
  if (a.size() != b.size())
    Refuse("elements of {} and of {} leaves do not go together", a.size(), b.size());
  Specs either;
  for (size_t i = 0; i < a.size(); ++i) either.push_back(Relax(a[i], b[i]));
  return either;
}

Leaf MakeSparse(const Array& indices, const Array& values, const Array& dense_shape) {
  const Array lengths = AsInt64(dense_shape);
  if (values.rank() != 1 || lengths.rank() != 1 || lengths.size() == 0 ||
      indices.shape() != Shape{values.size(), lengths.size()} ||
      std::ranges::min(lengths.As<int64_t>()) < 0) {
    Refuse("indices of shape {} do not go with values of shape {} and a dense shape of shape {}",
           ToString(indices.shape()), ToString(values.shape()), ToString(lengths.shape()));
  }
  const Array places = AsInt64(indices);
  for (int64_t i = 0; i < places.size(); ++i) {
    const int64_t index = places.As<int64_t>()[i];
    const int64_t length = lengths.As<int64_t>()[i % lengths.size()];
    if (index < 0 || index >= length)
      Refuse("index {} is out of range for a length of {}", index, length);
  }
  return {values, {places, lengths}};
}

Leaf MakeRagged(const Leaf& inner, const Array& row_splits) {
  std::vector<Array> splits = {AsInt64(row_splits)};
  const std::span<int64_t> ends = splits[0].As<int64_t>();
  const int64_t length = LengthOf(inner, inner.splits().empty() ? Kind::kDense : Kind::kRagged);
  if (row_splits.rank() != 1 || ends.empty() || ends.front() != 0 || ends.back() != length ||
      !std::ranges::is_sorted(ends)) {
    Refuse("row splits must ascend from 0 to the {} values", length);
  }
  splits.insert(splits.end(), inner.splits().begin(), inner.splits().end());
  return {inner.values, std::move(splits)};
}

int64_t LengthOf(const Leaf& leaf, Kind kind) {
  if (kind == Kind::kRagged) return leaf.splits()[0].size() - 1;
  const std::span<const int64_t> shape = kind == Kind::kSparse
                                             ? leaf.dense_shape().As<const int64_t>()
                                             : std::span(leaf.values.shape());
  if (shape.empty()) Refuse("a scalar has no length");
  return shape[0];
}

size_t SizeOf(const Element& element) {
  constexpr size_t kPerArray = 160;
  size_t size = sizeof element;
  for (const Leaf& leaf : element) {
    size += kPerArray + leaf.values.EncodedSize() +
            (leaf.values.is_text() ? leaf.values.bytes().size() / 2 : 0);
    for (const Array& part : leaf.splits()) size += kPerArray + part.EncodedSize();
  }
  return size;
}

}  // namespace warmstore::pipeline
