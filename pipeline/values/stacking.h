// Joins leaves along a new first axis, and takes them apart again.
#pragma once

#include <span>
#include <vector>

#include "pipeline/values/leaf.h"

namespace warmstore::pipeline {

// Arrays of one dtype, and of one shape but for `axis`.
Array Concatenate(std::span<const Array> arrays, int axis);

// Each takes leaf `index` of every element, of which there is at least one.
// Dense leaves must have one shape. Sparse ones get the largest dense shape.
Leaf Stack(std::span<const Element> elements, size_t index, Kind kind);
// Dense leaves become the rows of a ragged one, with their first `ragged_rank` axes ragged.
Leaf StackAsRagged(std::span<const Element> elements, size_t index, int ragged_rank);
// Dense leaves are padded to `shape`, or where that has -1 or is unset to the longest.
Array StackPadded(std::span<const Element> elements, size_t index, const PartialShape& shape,
                  const Array& padding);

// The rows of all the leaves of an element, which must have as many each.
class Rows {
 public:
  Rows() = default;
  Rows(Element element, const Specs& specs);

  int64_t size() const { return size_; }
  const Element& whole() const { return element_; }
  Element operator[](int64_t row) const;
  // These two keep the first axis.
  Element Range(int64_t begin, int64_t end) const;
  Element Take(std::span<const int64_t> rows) const;

 private:
  Element element_;
  std::vector<Kind> kinds_;
  int64_t size_ = 0;
};

}  // namespace warmstore::pipeline
