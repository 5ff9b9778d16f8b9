// Copies elements of string tensors, whose places depend on all before them.
#pragma once

#include <cstdint>
#include <span>

#include "io/segment_reader.h"

namespace warmstore {

// Builds the encoding of `count` strings from runs given in the result's order.
class StringAssembler {
 public:
  StringAssembler(uint64_t count, RunSink& sink) : count_(count), sink_(sink) {}

  // Appends a run of elements from a segment that holds `segment_count` strings.
  absl::Status Append(SegmentReader& segment, uint64_t segment_count, Run run);

 private:
  uint64_t count_;
  RunSink& sink_;
  uint64_t bytes_done_ = 0;
};

// Checks, as a string slice streams in, that its end offsets are sound.
class StringEndsChecker {
 public:
  StringEndsChecker(uint64_t count, uint64_t byte_size)
      : remaining_(count), text_size_(byte_size - count * sizeof(uint64_t)) {}

  // Takes the slice's bytes in order.
  absl::Status Check(Bytes bytes);

 private:
  uint64_t remaining_;
  uint64_t text_size_;
  uint64_t previous_end_ = 0;
  uint64_t end_ = 0;
  size_t end_bytes_done_ = 0;
};

}  // namespace warmstore
