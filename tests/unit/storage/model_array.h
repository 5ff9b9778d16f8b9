// Tensors in memory, selected from one element at a time.
#pragma once

#include <string>
#include <vector>

#include "tensor/box.h"
#include "tensor/dtype.h"
#include "tests/unit/dice.h"

namespace warmstore {

struct ModelArray {
  static ModelArray Random(DType dtype, const Shape& shape, Dice& dice);

  // Both give encodings.
  std::string Select(const Box& box) const;
  std::string Gather(const std::vector<int64_t>& rows) const;

  // The last axis can be cut at multiples of this.
  int64_t grain() const { return IsPacked(dtype) ? 4 : 1; }

  bool operator==(const ModelArray&) const = default;

  DType dtype;
  Shape shape;
  std::string encoding;
};

}  // namespace warmstore
