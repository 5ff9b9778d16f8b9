// Shapes, and rectangular parts of them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"

namespace warmstore {

using Shape = absl::InlinedVector<int64_t, 4>;

inline constexpr size_t kMaxRank = 32;
// Low enough that a tensor's size in bits fits 64 bits.
inline constexpr int64_t kMaxElements = int64_t{1} << 55;

// Returns INVALID_ARGUMENT for a negative length or a shape past the limits.
absl::Status CheckShape(const Shape& shape);

// `shape` must have passed CheckShape.
int64_t NumElements(const Shape& shape);

// For example "[30522, 768]".
std::string ToString(const Shape& shape);

// The indices from `start` up to `start + size` on each axis.
struct Box {
  static Box Whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

  size_t rank() const { return size.size(); }
  int64_t end(size_t axis) const { return start[axis] + size[axis]; }
  bool empty() const { return NumElements(size) == 0; }

  // The part of one row that the box covers. The rank must be at least 1.
  Box WithinRow() const;

  bool operator==(const Box&) const = default;

  Shape start;
  Shape size;
};

// For example "[0:10, 4:8]".
std::string ToString(const Box& box);

// Returns INVALID_ARGUMENT unless `box` lies within a tensor of `shape`.
absl::Status CheckWithin(const Box& box, const Shape& shape);

// The longest box of consecutive elements that starts at element `position` of a
// tensor of `shape`, and has at most `count`, which must be positive.
Box BoxFrom(const Shape& shape, int64_t position, int64_t count);

// The elements that two boxes of one rank share, if there are any.
std::optional<Box> Intersect(const Box& a, const Box& b);

// Returns INVALID_ARGUMENT, naming the place, unless `slices` cover every
// element of `shape` exactly once.
absl::Status CheckTiling(std::span<const Box> slices, const Shape& shape);

}  // namespace warmstore
