#pragma once

#include <cstddef>
#include <cstdint>

namespace warmstore {

// Each array of a chunk of elements starts at a multiple of this.
inline constexpr size_t kArrayAlignment = 16;

inline size_t PaddingAfter(uint64_t size) { return -size % kArrayAlignment; }

}  // namespace warmstore
