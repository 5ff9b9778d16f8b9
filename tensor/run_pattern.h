#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "tensor/box.h"
#include "tensor/sinks.h"

namespace warmstore {

// The longest runs of elements that copy what two boxes share, from an array
// laid out as `source` to one laid out as `target`.
class RunPattern {
 public:
  RunPattern(const Box& source, const Box& target);

  bool empty() const { return first_.length == 0; }

  // Calls `visit(Run)` in ascending order, with the bases added to each run,
  // and stops at the first error that it returns.
  template <typename Visit>
  absl::Status ForEach(uint64_t source_base, uint64_t target_base, const Visit& visit) const {
    if (empty()) return absl::OkStatus();
    const Run first{source_base + first_.source, target_base + first_.target, first_.length};
    return loops_.empty() ? visit(first) : Repeat(loops_.size() - 1, first, visit);
  }

 private:
  struct Loop {
    int64_t count;
    uint64_t source_stride;
    uint64_t target_stride;
  };

  template <typename Visit>
  absl::Status Repeat(size_t depth, Run run, const Visit& visit) const {
    const Loop& loop = loops_[depth];
    for (int64_t i = 0; i < loop.count; ++i) {
      WS_RETURN_IF_ERROR(depth == 0 ? visit(run) : Repeat(depth - 1, run, visit));
      run.source += loop.source_stride;
      run.target += loop.target_stride;
    }
    return absl::OkStatus();
  }

  Run first_{};
  absl::InlinedVector<Loop, 4> loops_;  // Innermost first.
};

}  // namespace warmstore
