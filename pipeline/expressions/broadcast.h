// NumPy's rule for operands of different shapes.
#pragma once

#include "pipeline/values/leaf.h"

namespace warmstore::pipeline {

// Lengths may be unknown.
PartialShape BroadcastShapes(const PartialShape& a, const PartialShape& b);

// An operand's elements in the order of a result of `shape`.
class Broadcast {
 public:
  Broadcast(const Array& array, const Shape& shape);

  template <typename T>
  T At(int64_t index) const {
    return array_.As<T>()[index * step_];
  }
  void CopyTo(const Array& result, int64_t index) const {
    result.CopyFrom(array_, index * step_, index, 1);
  }

 private:
  Array array_;
  int64_t step_;
};

}  // namespace warmstore::pipeline
