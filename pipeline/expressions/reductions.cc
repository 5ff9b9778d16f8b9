// Ops that sum up an axis, or all of them.

#include "pipeline/expressions/reductions.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "pipeline/expressions/broadcast.h"
#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

// Every `stride`th element from `first` on.
template <typename T>
struct Line {
  T operator[](int64_t index) const { return first[index * stride]; }

  const T* first;
  int64_t stride;
  int64_t size;
};

template <typename T>
int64_t PlaceOfExtreme(Line<T> line, bool is_max) {
  int64_t best = 0;
  for (int64_t i = 1; i < line.size && !std::isnan(line[best]); ++i) {
    if (std::isnan(line[i]) || (is_max ? line[i] > line[best] : line[i] < line[best])) best = i;
  }
  return best;
}

template <typename T>
T ReduceLine(Line<T> line, Reduction how) {
  using Limits = std::numeric_limits<T>;
  if (how == Reduction::kMin || how == Reduction::kMax) {
    if (line.size > 0) return line[PlaceOfExtreme(line, how == Reduction::kMax)];
    if (Limits::has_infinity)
      return how == Reduction::kMin ? Limits::infinity() : -Limits::infinity();
    return how == Reduction::kMin ? Limits::max() : Limits::min();
  }
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double,
                                  std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;
  Wide total = how == Reduction::kProduct ? 1 : 0;
  for (int64_t i = 0; i < line.size; ++i)
    total = how == Reduction::kProduct ? total * line[i] : total + line[i];
  if (how == Reduction::kMean && (line.size > 0 || Limits::has_quiet_NaN))
    total /= static_cast<Wide>(line.size);
  return static_cast<T>(total);
}

Shape Reduced(Shape shape, std::optional<int64_t> axis, bool keeps_axes) {
  if (!axis) return Shape(keeps_axes ? shape.size() : 0, 1);
  const auto place = shape.begin() + CheckAxis(*axis, shape.size());
  *place = 1;
  if (!keeps_axes) shape.erase(place);
  return shape;
}

template <Reduction How, bool OfBooleans = false>
Compiled ReduceOp(Site& site) {
  Spec spec = OfBooleans ? site.OfDType(0, DType::kBool) : site.Dense(0);
  if (!OfBooleans && !IsReal(spec.dtype)) Refuse("it takes real numbers, not {}", spec.Describe());
  const auto axis =
      site.attribute("axis").ints.empty() ? std::nullopt : std::optional(site.Int("axis"));
  const bool keeps_axes = site.Int("keepdims") != 0;
  if (spec.shape || (!axis && !keeps_axes))
    spec.shape = Reduced(spec.shape.value_or(Shape()), axis, keeps_axes);
  if (How == Reduction::kArgmax) spec.dtype = DType::kInt64;
  return Compiled::Of(spec, [=](const Inputs& in) { return Reduce(in[0], How, axis, keeps_axes); });
}

// Lines up first axes, so that weights of shape [batch] go with those of shape [batch, 1].
Shape WithRank(Shape shape, size_t rank) {
  shape.resize(std::max(rank, shape.size()), 1);
  return shape;
}

Shape WeightsShape(const Shape& a, const Shape& b) {
  return *BroadcastShapes(WithRank(a, b.size()), WithRank(b, a.size()));
}

Compiled MultiplyWeights(Site& site) {
  const PartialShape& a = site.OfDType(0, DType::kFloat32).shape;
  const PartialShape& b = site.OfDType(1, DType::kFloat32).shape;
  return Compiled::Of(
      {DType::kFloat32, a && b ? PartialShape(WeightsShape(*a, *b)) : std::nullopt},
      [](const Inputs& in) {
        Array result(DType::kFloat32, WeightsShape(in[0].shape(), in[1].shape()));
        const Broadcast left(in[0].View(WithRank(in[0].shape(), result.rank())), result.shape());
        const Broadcast right(in[1].View(WithRank(in[1].shape(), result.rank())), result.shape());
        for (int64_t i = 0; i < result.size(); ++i)
          result.As<float>()[i] = left.At<float>(i) * right.At<float>(i);
        return result;
      });
}

// As in Keras, the last axis of a batch's targets is one-hot unless its length is 1.
Compiled ClassWeight(Site& site) {
  const Spec& targets = site.Dense(0);
  const std::vector<int64_t>& classes = site.attribute("classes").ints;
  const std::vector<double>& weights = site.attribute("weights").reals;
  if (classes.size() != weights.size() ||
      (!IsReal(targets.dtype) && targets.dtype != DType::kBool)) {
    Refuse("it takes numbers as targets, and one weight for each class");
  }
  absl::flat_hash_map<double, float> by_class;
  for (size_t i = 0; i < classes.size(); ++i)
    by_class[static_cast<double>(classes[i])] = static_cast<float>(weights[i]);
  Spec spec{DType::kFloat32, targets.shape};
  if (spec.shape && spec.shape->size() >= 2) spec.shape->pop_back();
  return Compiled::Of(spec, [by_class](const Inputs& in) {
    Array labels = in[0];
    if (labels.rank() >= 2)
      labels = Reduce(labels, labels.shape().back() > 1 ? Reduction::kArgmax : Reduction::kMax, -1,
                      false);
    labels = Cast(labels, DType::kFloat64);
    Array result(DType::kFloat32, labels.shape());
    for (int64_t i = 0; i < result.size(); ++i) {
      const auto weight = by_class.find(std::nearbyint(labels.As<double>()[i]));
      if (weight == by_class.end()) Refuse("class {} has no weight", labels.As<double>()[i]);
      result.As<float>()[i] = weight->second;
    }
    return result;
  });
}

}  // namespace

Array Reduce(const Array& given, Reduction how, std::optional<int64_t> axis, bool keeps_axes) {
  const Array array = Cast(given, ComputedAs(given.dtype()));
  const Array result(how == Reduction::kArgmax ? DType::kInt64 : array.dtype(),
                     Reduced(array.shape(), axis, keeps_axes));
  const int64_t size = axis ? array.shape()[CheckAxis(*axis, array.rank())] : array.size();
  const int64_t stride = axis ? Product(array.shape(), CheckAxis(*axis, array.rank()) + 1) : 1;
  if (how == Reduction::kArgmax && size == 0) Refuse("an empty axis has no largest element");
  WithType(array.dtype(), [&]<typename T>(T) {
    for (int64_t i = 0; i < result.size(); ++i) {
      const Line<T> line{array.As<T>().data() + i / stride * size * stride + i % stride, stride,
                         size};
      if (how == Reduction::kArgmax) {
        result.As<int64_t>()[i] = PlaceOfExtreme(line, true);
      } else {
        const T value = ReduceLine(line, how);
        result.As<T>()[i] = array.dtype() == DType::kBool ? value != 0 : value;
      }
    }
  });
  return how == Reduction::kArgmax ? result : Cast(result, given.dtype());
}

std::vector<Op> ReductionOps() {
  return {
      {"reduce_sum", ReduceOp<Reduction::kSum>},
      {"reduce_prod", ReduceOp<Reduction::kProduct>},
      {"reduce_mean", ReduceOp<Reduction::kMean>},
      {"reduce_min", ReduceOp<Reduction::kMin>},
      {"reduce_max", ReduceOp<Reduction::kMax>},
      {"reduce_all", ReduceOp<Reduction::kMin, true>},
      {"reduce_any", ReduceOp<Reduction::kMax, true>},
      {"argmax", ReduceOp<Reduction::kArgmax>},
      {"class_weight", ClassWeight},
      {"multiply_weights", MultiplyWeights},
  };
}

}  // namespace warmstore::pipeline
