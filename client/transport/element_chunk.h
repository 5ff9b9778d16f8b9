#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/transport/channel.h"
#include "tensor/buffer.h"
#include "wire/iterator_state.h"

namespace warmstore {

// One warmstore.v1.IterateResponse, with the bytes of the frames that follow it.
struct ElementChunk {
  struct Array {
    std::span<const int64_t> shape;
    Bytes bytes;
  };

  // The next one, or null once the call is over.
  static absl::StatusOr<std::shared_ptr<ElementChunk>> Receive(ClientStream& stream);

  size_t memory() const { return bytes.size() + sizeof(Array) * arrays.size() + num_elements; }

  std::vector<int64_t> layout;
  std::vector<int64_t> global_rows;
  Buffer bytes;
  std::vector<Array> arrays;  // Of all its elements.
  size_t num_elements = 0;
  bool is_snapshot = false;
  bool is_last = false;
  std::optional<IteratorPosition> start;
  // Some of its fields, serialized: the times, and the description and the start.
  std::string times;
  std::string others;
};

}  // namespace warmstore
