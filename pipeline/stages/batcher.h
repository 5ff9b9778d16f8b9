#pragma once

#include <span>
#include <vector>

#include "pipeline/site.h"

namespace warmstore::pipeline {

// Makes one element of many.
class Batcher {
 public:
  enum class Mode : uint8_t { kStack, kRagged, kPad };

  // Batches the elements of input 0. For padding, leaf `i` has its shape in the
  // attribute "shape{i}", and the number of its value's input in "padding{i}".
  Batcher(const Site& site, Mode mode);

  // `size` may be unknown.
  Specs SpecsFor(int64_t size) const;

  // Lengths that are not given are padded to `length`, or to the longest if that is unknown.
  Element Batch(std::span<const Element> elements, int64_t length = kUnknownLength) const;

 private:
  struct Plan {
    Spec spec;  // Of one row of the result.
    int new_ragged_rank = 0;
    std::optional<Array> padding;
  };

  void PlanPadding(const Site& site, size_t leaf);

  std::vector<Plan> plans_;
};

}  // namespace warmstore::pipeline
