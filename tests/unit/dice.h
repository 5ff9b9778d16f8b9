// Seeded random inputs, the same on every platform.
#pragma once

#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "tensor/box.h"
#include "tensor/seeded_random.h"

namespace warmstore {

class Dice {
 public:
  explicit Dice(uint64_t seed) : key_(RandomBits(seed, 0)) {}

  uint64_t Bits() { return RandomBits(key_, draws_++); }
  int64_t Below(uint64_t bound) { return static_cast<int64_t>(Bits() % bound); }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }

  std::string Text(size_t size) {
    std::string text(size + 8, '\0');
    for (char *at = text.data(), *end = at + size; at < end; at += 8) {
      const uint64_t bits = Bits();
      std::memcpy(at, &bits, 8);
    }
    text.resize(size);
    return text;
  }

  Shape AnyShape(int max_rank, int64_t longest) {
    Shape shape(Below(max_rank + 1));
    for (int64_t& length : shape) length = OneIn(20) ? 0 : 1 + Below(longest);
    return shape;
  }

  // Here and below, edges on the last axis are multiples of `grain`.
  Box BoxWithin(const Shape& shape, int64_t grain = 1) {
    Box box = Box::Whole(shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 0 || OneIn(3)) continue;
      const int64_t step = axis + 1 == shape.size() ? grain : 1;
      box.start[axis] = step * Below(shape[axis] / step);
      box.size[axis] = step * (1 + Below((shape[axis] - box.start[axis]) / step));
    }
    return box;
  }

  // Boxes that tile `shape`, in no order.
  std::vector<Box> Tiling(const Shape& shape, int64_t max_cuts, int64_t grain = 1) {
    std::vector<Box> boxes = {Box::Whole(shape)};
    for (int64_t cuts = shape.empty() ? 0 : Below(max_cuts + 1); cuts > 0; --cuts) {
      Box& low = boxes[Below(boxes.size())];
      const size_t axis = Below(shape.size());
      const int64_t step = axis + 1 == shape.size() ? grain : 1;
      if (low.size[axis] < 2 * step) continue;
      Box high = low;
      low.size[axis] = step * (1 + Below(low.size[axis] / step - 1));
      high.start[axis] += low.size[axis];
      high.size[axis] -= low.size[axis];
      boxes.insert(boxes.begin() + Below(boxes.size() + 1), high);
    }
    return boxes;
  }

 private:
  uint64_t key_;
  uint64_t draws_ = 0;
};

// Where each element of `box` lies in a row-major array of `shape`.
inline std::vector<int64_t> IndicesOf(const Box& box, const Shape& shape) {
  std::vector<int64_t> indices = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t length = shape[axis];
    const int64_t end = box.end(axis);
    for (const int64_t outer : std::exchange(indices, {})) {
      for (int64_t i = box.start[axis]; i < end; ++i) indices.push_back(outer * length + i);
    }
  }
  return indices;
}

}  // namespace warmstore
