#pragma once

#include <optional>

#include "pipeline/values/array.h"

namespace warmstore::pipeline {

enum class Reduction : uint8_t { kSum, kProduct, kMean, kMin, kMax, kArgmax };

// Without an axis, reduces all of them.
Array Reduce(const Array& given, Reduction how, std::optional<int64_t> axis, bool keeps_axes);

}  // namespace warmstore::pipeline
