#pragma once

#include <string>
#include <thread>
#include <vector>

#include "client/transport/result_sink.h"
#include "tensor/buffer.h"
#include "wire/frame.h"

namespace warmstore {

// Receives a call's response messages. Bulk bytes are copied once, into the
// caller's memory, and all else is kept as one serialized message.
class Reply {
 public:
  // Each adds the next target of the frames. A buffer grows to fit, for results
  // whose size the caller cannot know.
  void AddTarget(MutableBytes memory) {
    targets_.push_back({memory});
    expected_bytes_ += memory.size();
  }
  void AddTarget(Buffer& buffer) { targets_.push_back({{}, &buffer}); }

  // Collects a packed field in `buffer`, free of protobuf's 2 GiB limit. It must
  // have the message's lowest number.
  void Divert(int field, Buffer& buffer) {
    diverted_field_ = field;
    diverted_ = &buffer;
  }

  // Has the kernel back one large target with memory while the server is still
  // at work, until the returned thread is destroyed.
  std::jthread Prefault() const;

  // How many bytes several threads could bring at once. None if a target grows, or if two
  // overlap, as the later must then win.
  size_t CountShareableBytes() const;

  absl::Status Take(const ParsedMessage& message);

  // For a target of fixed size. Several threads may each have one.
  absl::StatusOr<ResultSink> SinkFor(size_t target) const;

  // Forgets what an earlier try brought.
  void Reset();

  // The merge of the messages, without frames or the diverted field.
  const std::string& fields() const { return fields_; }

 private:
  struct Target {
    MutableBytes memory;
    Buffer* growing = nullptr;
  };

  void TakeFields(const std::string& fields);
  absl::Status Scatter(const ParsedMessage& message);

  std::vector<Target> targets_;
  size_t expected_bytes_ = 0;
  int diverted_field_ = 0;
  Buffer* diverted_ = nullptr;
  std::string fields_;
};

}  // namespace warmstore
