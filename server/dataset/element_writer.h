#pragma once

#include <vector>

#include "pipeline/values/leaf.h"
#include "warmstore_dataset.pb.h"
#include "wire/frame.h"

namespace warmstore {

// Sends elements as IterateResponse lays them out, many to a message.
class ElementWriter {
 public:
  explicit ElementWriter(MessageStream& stream) : stream_(stream) {}

  // The next message, for its other fields.
  v1::IterateResponse& head() { return head_; }

  // The element must last until the next Flush.
  absl::Status Add(const pipeline::Element& element);
  absl::Status Flush();
  // Goes out with `head`, which must have no elements.
  absl::Status SendSnapshot(std::string_view snapshot);

 private:
  void AddArray(const pipeline::Array& array);

  MessageStream& stream_;
  FrameWriter frames_{stream_};
  v1::IterateResponse head_;
  std::vector<const pipeline::Array*> arrays_;
};

}  // namespace warmstore
