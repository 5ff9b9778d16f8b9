#pragma once

#include "tensor/errors.h"

namespace warmstore {

inline constexpr int kMaxWorldSize = 65536;

inline absl::Status CheckRank(int rank, int world_size) {
  if (rank >= 0 && rank < world_size && world_size <= kMaxWorldSize) return absl::OkStatus();
  return InvalidArgument("there is no rank {} in a world_size of {}, which may be up to {}", rank,
                         world_size, kMaxWorldSize);
}

}  // namespace warmstore
