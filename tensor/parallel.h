#pragma once

#include <cstddef>

#include "absl/functional/function_ref.h"

namespace warmstore {

// Cuts [0, count) into ranges of at least `grain`, runs `work(begin, end)` on
// each with a core to itself, and waits for them all. `work` must not throw.
void ParallelFor(size_t count, size_t grain, absl::FunctionRef<void(size_t, size_t)> work);

}  // namespace warmstore
