// Ops that measure tensors, or move their elements about.

#include <algorithm>

#include "pipeline/site.h"
#include "pipeline/values/stacking.h"

namespace warmstore::pipeline {
namespace {

Array Int32s(std::span<const int64_t> values) {
  return CastExactly(Array::Int64s(values), DType::kInt32);
}

Compiled Knowing(PartialShape lengths, Compiled compiled) {
  compiled.lengths = std::move(lengths);
  return compiled;
}

Compiled Length(Site& site) {
  const auto measure = [kind = site.spec(0).kind](const Inputs& in) {
    const int64_t length = LengthOf(in.leaf(0), kind);
    if (length > INT32_MAX) Refuse("a length of {} does not fit int32", length);
    Array result(DType::kInt32, {});
    result.As<int32_t>()[0] = static_cast<int32_t>(length);
    return result;
  };
  return Knowing(Shape{site.spec(0).FirstLength()},
                 Compiled::Of({DType::kInt32, Shape()}, measure));
}

Compiled ShapeOf(Site& site) {
  const bool is_sparse = site.spec(0).kind == Kind::kSparse;
  const PartialShape& shape = (is_sparse ? site.spec(0) : site.Dense(0)).shape;
  const auto measure = [is_sparse](const Inputs& in) {
    return Int32s(is_sparse ? in.leaf(0).dense_shape().As<const int64_t>()
                            : std::span(in[0].shape()));
  };
  return Knowing(
      shape,
      Compiled::Of({DType::kInt32, Shape{shape ? std::ssize(*shape) : kUnknownLength}}, measure));
}

Shape AsShape(const Array& lengths) {
  if (lengths.rank() != 1 || lengths.size() > static_cast<int64_t>(kMaxRank))
    Refuse("a shape is a short vector");
  const std::vector<int64_t> values =
      lengths.size() == 0 ? std::vector<int64_t>() : ToInts(lengths);
  return {values.begin(), values.end()};
}

// What is known of the shape that an input holds.
PartialShape ShapeIn(const Site& site, size_t input) {
  if (site.constant(input)) return AsShape(*site.constant(input));
  const int64_t rank = site.Integers(input).FirstLength();
  if (site.Lengths(input)) return site.Lengths(input);
  if (rank == kUnknownLength || rank > static_cast<int64_t>(kMaxRank)) return std::nullopt;
  return Shape(rank, kUnknownLength);
}

// One length may be -1, for whatever is left.
Shape Completed(Shape shape, int64_t size) {
  const Shape given = shape;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  OrFail(CheckShape(shape));
  if (open != shape.end() && Product(shape, 0) > 0) *open = size / Product(shape, 0);
  if (Product(shape, 0) != size)
    Refuse("{} elements cannot take the shape {}", size, ToString(given));
  return shape;
}

Compiled Reshape(Site& site) {
  Spec spec{site.Dense(0).dtype, ShapeIn(site, 1)};
  if (site.constant(1) && IsKnown(site.spec(0).shape))
    spec.shape = Completed(*spec.shape, Product(*site.spec(0).shape, 0));
  return Compiled::Of(
      spec, [](const Inputs& in) { return in[0].View(Completed(AsShape(in[1]), in[0].size())); });
}

Compiled ExpandDims(Site& site) {
  const auto expanded = [axis = site.Int("axis")](Shape shape) {
    shape.insert(shape.begin() + CheckAxis(axis, shape.size() + 1), 1);
    return shape;
  };
  Spec spec = site.Dense(0);
  if (spec.shape) spec.shape = expanded(*spec.shape);
  return Compiled::Of(spec,
                      [expanded](const Inputs& in) { return in[0].View(expanded(in[0].shape())); });
}

Compiled Fill(Site& site) {
  const Spec spec{site.Dense(1).dtype, ShapeIn(site, 0)};
  if (site.constant(0)) OrFail(CheckShape(*spec.shape));
  if (!site.spec(1).shape.value_or(Shape()).empty())
    Refuse("it fills with a scalar, not with {}", site.spec(1).Describe());
  return Compiled::Of(spec, [](const Inputs& in) {
    if (in[1].rank() != 0)
      Refuse("it fills with a scalar, not with shape {}", ToString(in[1].shape()));
    Array result = Filled(AsShape(in[0]), in[1]);
    result.OwnText();
    return result;
  });
}

PartialShape ConcatenatedShape(const Site& site, int64_t axis) {
  PartialShape joined;
  bool all_ranks_known = true;
  for (size_t input = 0; input < site.arity(); ++input) {
    const PartialShape& shape = site.spec(input).shape;
    all_ranks_known &= shape.has_value();
    if (!shape) continue;
    if (!joined) {
      joined = shape;
      continue;
    }
    bool fits = shape->size() == joined->size();
    for (int i = 0; fits && i < std::ssize(*shape); ++i) {
      int64_t& length = (*joined)[i];
      const bool both_known = length != kUnknownLength && (*shape)[i] != kUnknownLength;
      if (i == CheckAxis(axis, shape->size())) {
        length = both_known ? length + (*shape)[i] : kUnknownLength;
      } else {
        fits = !both_known || length == (*shape)[i];
        length = std::max(length, (*shape)[i]);
      }
    }
    if (!fits)
      Refuse("{} and {} cannot be joined on axis {}", site.spec(0).Describe(),
             site.spec(input).Describe(), axis);
  }
  if (joined) {
    int64_t& length = (*joined)[CheckAxis(axis, joined->size())];
    if (!all_ranks_known) length = kUnknownLength;
  }
  return joined;
}

std::vector<Array> ArraysOf(const Inputs& in) {
  std::vector<Array> arrays;
  for (size_t input = 0; input < in.size(); ++input) arrays.push_back(in[input]);
  return arrays;
}

Compiled Concat(Site& site) {
  const DType dtype = site.Unify(0);
  const int64_t axis = site.Int("axis");
  return Compiled::Of({dtype, ConcatenatedShape(site, axis)}, [axis](const Inputs& in) {
    return Concatenate(ArraysOf(in), CheckAxis(axis, in[0].rank()));
  });
}

// Adds what `other` knows, and returns whether one tensor can have both shapes.
bool Narrow(PartialShape& shape, const PartialShape& other) {
  if (!shape) shape = other;
  if (!other) return true;
  if (shape->size() != other->size()) return false;
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    int64_t& length = (*shape)[axis];
    if (length == kUnknownLength) length = (*other)[axis];
    if ((*other)[axis] != kUnknownLength && (*other)[axis] != length) return false;
  }
  return true;
}

Compiled StackOp(Site& site) {
  site.Unify(0);
  Spec spec = site.spec(0);
  Shape lengths;
  for (size_t input = 0; input < site.arity(); ++input) {
    if (!Narrow(spec.shape, site.spec(input).shape))
      Refuse("{} and {} differ in shape", spec.Describe(), site.spec(input).Describe());
    const Shape known = site.Lengths(input).value_or(Shape());
    lengths.push_back(known.size() == 1 ? known[0] : kUnknownLength);
  }
  const auto stack = [](const Inputs& in) {
    std::vector<Element> rows;
    for (const Array& array : ArraysOf(in)) rows.push_back({array});
    return Stack(rows, 0, Kind::kDense);
  };
  const bool is_shape = spec.shape == Shape() && lengths.size() <= kMaxRank;
  return Knowing(is_shape ? PartialShape(lengths) : std::nullopt,
                 Compiled::Of(spec.WithFirstAxis(std::ssize(lengths)), stack));
}

Shape Replacing(Shape shape, int axis, const Shape& lengths) {
  shape.insert(shape.erase(shape.begin() + axis), lengths.begin(), lengths.end());
  return shape;
}

// Takes the positions `position(i)` along an axis, which `lengths` then stand in place of.
template <typename Position>
Array Take(const Array& array, int axis, const Shape& lengths, const Position& position) {
  Array result(array.dtype(), Replacing(array.shape(), axis, lengths));
  const int64_t inner = Product(array.shape(), axis + 1);
  const int64_t count = Product(lengths, 0);
  for (int64_t i = 0; i * inner < result.size(); ++i) {
    result.CopyFrom(array, (i / count * array.shape()[axis] + position(i % count)) * inner,
                    i * inner, inner);
  }
  result.OwnText();
  return result;
}

int64_t CheckIndex(int64_t index, int64_t length) {
  if (index < -length || index >= length)
    Refuse("index {} is out of range for a length of {}", index, length);
  return index < 0 ? index + length : index;
}

Compiled Gather(Site& site) {
  Spec spec = site.Dense(0);
  const Spec& indices = site.Dense(1);
  if (!IsInteger(indices.dtype)) Refuse("indices are integers, not {}", indices.Describe());
  const int64_t given_axis = site.Int("axis");
  if (spec.shape) {
    const int axis = CheckAxis(given_axis, spec.shape->size());
    if (site.constant(1) && (*spec.shape)[axis] != kUnknownLength) {
      for (const int64_t index : ToInts(*site.constant(1))) CheckIndex(index, (*spec.shape)[axis]);
    }
    spec.shape =
        indices.shape ? PartialShape(Replacing(*spec.shape, axis, *indices.shape)) : std::nullopt;
  }
  PartialShape chosen;
  if (const PartialShape all = site.Lengths(0); all && site.constant(1) && spec.shape == Shape())
    chosen = Shape{(*all)[CheckIndex(ToInt(*site.constant(1)), std::ssize(*all))]};
  const auto gather = [given_axis](const Inputs& in) {
    const int axis = CheckAxis(given_axis, in[0].rank());
    std::vector<int64_t> positions = ToInts(in[1]);
    for (int64_t& position : positions) position = CheckIndex(position, in[0].shape()[axis]);
    return Take(in[0], axis, in[1].shape(), [&](int64_t i) { return positions[i]; });
  };
  return Knowing(chosen, Compiled::Of(spec, gather));
}

// The first position and the count of a Python slice. An open end is given as the
// largest or smallest int64.
std::pair<int64_t, int64_t> Span(int64_t start, int64_t stop, int64_t step, int64_t length) {
  const auto clamp = [&](int64_t bound) {
    return std::clamp(bound < 0 ? bound + length : bound, step < 0 ? int64_t{-1} : 0,
                      step < 0 ? length - 1 : length);
  };
  const int64_t distance = step < 0 ? clamp(start) - clamp(stop) : clamp(stop) - clamp(start);
  return {clamp(start), distance <= 0 ? 0 : (distance - 1) / std::abs(step) + 1};
}

Compiled Slice(Site& site) {
  Spec spec = site.Dense(0);
  const auto start = site.Count(1);
  const auto stop = site.Count(2);
  const int64_t step = std::max(site.Int("step", 1), -INT64_MAX);
  const int64_t given_axis = site.Int("axis");
  if (step == 0) Refuse("a step cannot be zero");
  if (spec.shape) {
    int64_t& length = (*spec.shape)[CheckAxis(given_axis, spec.shape->size())];
    length = start && stop && length != kUnknownLength ? Span(*start, *stop, step, length).second
                                                       : kUnknownLength;
  }
  return Compiled::Of(spec, [=](const Inputs& in) {
    const int axis = CheckAxis(given_axis, in[0].rank());
    const std::pair<int64_t, int64_t> span =
        Span(ToInt(in[1]), ToInt(in[2]), step, in[0].shape()[axis]);
    return Take(in[0], axis, {span.second}, [&](int64_t i) { return span.first + i * step; });
  });
}

}  // namespace

std::vector<Op> ShapeOps() {
  return {{"length", Length},          {"shape", ShapeOf}, {"reshape", Reshape},
          {"expand_dims", ExpandDims}, {"fill", Fill},     {"concat", Concat},
          {"stack", StackOp},          {"gather", Gather}, {"slice", Slice}};
}

}  // namespace warmstore::pipeline
