#include "tensor/box.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "tensor/errors.h"

namespace warmstore {
namespace {

// The edges of `slices` that lie strictly inside `region` on `axis`.
std::vector<int64_t> InnerEdges(std::span<const Box* const> slices, const Box& region,
                                size_t axis) {
  std::vector<int64_t> edges;
  for (const Box* slice : slices) {
    if (slice->start[axis] > region.start[axis]) edges.push_back(slice->start[axis]);
    if (slice->end(axis) < region.end(axis)) edges.push_back(slice->end(axis));
  }
  return edges;
}

// Halves `region` at slice edges until none is left inside it. Every slice that
// touches such a region covers it, so there must be exactly one. Comparing
// slices in pairs would take quadratic time.
absl::Status CheckRegion(std::span<const Box* const> candidates, const Box& region) {
  std::vector<const Box*> slices;
  for (const Box* slice : candidates) {
    if (Intersect(*slice, region)) slices.push_back(slice);
  }
  if (slices.empty()) return InvalidArgument("no slice covers {}", ToString(region));

  std::vector<int64_t> edges;
  size_t axis = 0;
  for (size_t other = 0; other < region.rank(); ++other) {
    std::vector<int64_t> other_edges = InnerEdges(slices, region, other);
    if (other_edges.size() > edges.size()) {
      edges = std::move(other_edges);
      axis = other;
    }
  }
  if (edges.empty()) {
    if (slices.size() == 1) return absl::OkStatus();
    return InvalidArgument("slices {} and {} overlap", ToString(*slices[0]), ToString(*slices[1]));
  }

  const auto median = edges.begin() + std::ssize(edges) / 2;
  std::ranges::nth_element(edges, median);
  Box low = region;
  low.size[axis] = *median - region.start[axis];
  Box high = region;
  high.start[axis] = *median;
  high.size[axis] = region.end(axis) - *median;
  WS_RETURN_IF_ERROR(CheckRegion(slices, low));
  return CheckRegion(slices, high);
}

}  // namespace

absl::Status CheckShape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return InvalidArgument("rank {} is over the limit of {}", shape.size(), kMaxRank);
  }
  int64_t product = 1;
  for (const int64_t length : shape) {
    if (length < 0) return InvalidArgument("shape {} has a negative length", ToString(shape));
    // Skipping zeros keeps the product of any subset of the axes in range too.
    if (length == 0) continue;
    if (length > kMaxElements / product) {
      return InvalidArgument("shape {} is over the limit of 2^55 elements", ToString(shape));
    }
    product *= length;
  }
  return absl::OkStatus();
}

int64_t NumElements(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t length : shape) product *= length;
  return product;
}

std::string ToString(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Box Box::WithinRow() const {
  return {Shape(start.begin() + 1, start.end()), Shape(size.begin() + 1, size.end())};
}

std::string ToString(const Box& box) {
  std::vector<std::string> ranges;
  for (size_t axis = 0; axis < box.rank(); ++axis) {
    ranges.push_back(fmt::format("{}:{}", box.start[axis], box.end(axis)));
  }
  return fmt::format("[{}]", fmt::join(ranges, ", "));
}

absl::Status CheckWithin(const Box& box, const Shape& shape) {
  bool fits = box.start.size() == shape.size() && box.size.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = box.start[axis] >= 0 && box.size[axis] >= 0 &&
           box.size[axis] <= shape[axis] - box.start[axis];
  }
  if (fits) return absl::OkStatus();
  return InvalidArgument("a slice of shape {} at {} does not fit in shape {}", ToString(box.size),
                         ToString(box.start), ToString(shape));
}

Box BoxFrom(const Shape& shape, int64_t position, int64_t count) {
  Box box = Box::Whole(shape);
  int64_t stride = NumElements(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    stride /= shape[axis];
    box.start[axis] = position / stride;
    position %= stride;
    if (position == 0 && stride <= count) {
      box.size[axis] = std::min(count / stride, shape[axis] - box.start[axis]);
      break;
    }
    box.size[axis] = 1;
  }
  return box;
}

std::optional<Box> Intersect(const Box& a, const Box& b) {
  Box shared = a;
  for (size_t axis = 0; axis < a.rank(); ++axis) {
    shared.start[axis] = std::max(a.start[axis], b.start[axis]);
    shared.size[axis] = std::min(a.end(axis), b.end(axis)) - shared.start[axis];
    if (shared.size[axis] <= 0) return std::nullopt;
  }
  return shared;
}

absl::Status CheckTiling(std::span<const Box> slices, const Shape& shape) {
  std::vector<const Box*> candidates;
  for (const Box& slice : slices) {
    WS_RETURN_IF_ERROR(CheckWithin(slice, shape));
    candidates.push_back(&slice);
  }
  if (NumElements(shape) == 0) return absl::OkStatus();
  return CheckRegion(candidates, Box::Whole(shape));
}

}  // namespace warmstore
