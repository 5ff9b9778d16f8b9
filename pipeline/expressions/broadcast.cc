#include "pipeline/expressions/broadcast.h"

namespace warmstore::pipeline {

PartialShape BroadcastShapes(const PartialShape& a, const PartialShape& b) {
  if (!a || !b) return std::nullopt;
  Shape shape = a->size() >= b->size() ? *a : *b;
  const Shape& shorter = a->size() >= b->size() ? *b : *a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& length = shape[shape.size() - shorter.size() + i];
    if (shorter[i] == 1 || shorter[i] == length || (shorter[i] == kUnknownLength && length != 1))
      continue;
    if (length != 1 && length != kUnknownLength)
      Refuse("shapes {} and {} do not broadcast", ToString(*a), ToString(*b));
    length = shorter[i];
  }
  return shape;
}

Broadcast::Broadcast(const Array& array, const Shape& shape)
    : array_(array), step_(array.size() == 1 ? 0 : 1) {
  if (step_ == 0 || array.size() == Product(shape, 0)) return;
  array_ = Array(array.dtype(), shape);
  for (int64_t index = 0; index < array_.size(); ++index) {
    int64_t rest = index;
    int64_t source = 0;
    int64_t stride = 1;
    for (int back = 1; back <= array.rank(); ++back) {
      const int64_t length = shape[shape.size() - back];
      const int64_t own = array.shape()[array.rank() - back];
      source += own == 1 ? 0 : rest % length * stride;
      rest /= length;
      stride *= own;
    }
    array_.CopyFrom(array, source, index, 1);
  }
  array_.OwnText();
}

}  // namespace warmstore::pipeline
