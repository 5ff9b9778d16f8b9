#include "tensor/run_pattern.h"

namespace warmstore {

RunPattern::RunPattern(const Box& source, const Box& target) {
  const std::optional<Box> shared = Intersect(source, target);
  if (!shared) return;
  first_.length = 1;
  uint64_t source_stride = 1;
  uint64_t target_stride = 1;
  for (size_t axis = shared->rank(); axis-- > 0;) {
    first_.source += (shared->start[axis] - source.start[axis]) * source_stride;
    first_.target += (shared->start[axis] - target.start[axis]) * target_stride;
    if (first_.length == source_stride && first_.length == target_stride) {
      first_.length *= shared->size[axis];
    } else if (shared->size[axis] > 1) {
      loops_.push_back({shared->size[axis], source_stride, target_stride});
    }
    source_stride *= source.size[axis];
    target_stride *= target.size[axis];
  }
}

}  // namespace warmstore
