#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tensor/box.h"
#include "tensor/dtype.h"
#include "tensor/sinks.h"

namespace warmstore {

// Writes some bytes to a sink. It may be called again, to retry a transfer.
using ByteSource = std::function<absl::Status(ByteSink&)>;

struct SliceSource {
  Box box;
  uint64_t byte_size;
  ByteSource write;  // Gives exactly `byte_size` bytes.
};

// A tensor whose bytes are produced on demand, so that it need not fit in memory.
struct TensorSource {
  std::string name;
  DType dtype;
  Shape shape;
  std::vector<SliceSource> slices;
};

}  // namespace warmstore
