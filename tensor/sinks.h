// Where bytes go. A sink lends out its own memory, so that a producer can read
// or compute straight into it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tensor/bytes.h"
#include "tensor/errors.h"

namespace warmstore {

// The most that a sink lends at once. It fits a core's own cache.
inline constexpr size_t kMaxLoanBytes = size_t{256} << 10;

// Takes bytes in order.
class ByteSink {
 public:
  virtual ~ByteSink() = default;

  // Room for the next `size` bytes, at most kMaxLoanBytes. Fill it before the
  // next call, or abandon the sink.
  virtual absl::StatusOr<MutableBytes> Extend(size_t size) = 0;

  absl::Status Append(Bytes bytes) {
    while (!bytes.empty()) {
      WS_ASSIGN_OR_RETURN(const MutableBytes room, Extend(std::min(bytes.size(), kMaxLoanBytes)));
      CopyBytes(bytes.first(room.size()), room.data());
      bytes = bytes.subspan(room.size());
    }
    return absl::OkStatus();
  }
};

// Appends to a string.
class TextSink final : public ByteSink {
 public:
  explicit TextSink(std::string& out) : out_(out) {}

  absl::StatusOr<MutableBytes> Extend(size_t size) override {
    out_.resize(out_.size() + size);
    return AsMutableBytes(out_).last(size);
  }

 private:
  std::string& out_;
};

// A stretch that is contiguous both where it comes from and where it goes.
struct Run {
  uint64_t source;
  uint64_t target;
  uint64_t length;
};

// Takes the bytes of one result in any order.
class RunSink {
 public:
  virtual ~RunSink() = default;

  // Room for `size` bytes at `offset`, on the same terms as ByteSink::Extend.
  virtual absl::StatusOr<MutableBytes> Place(uint64_t offset, size_t size) = 0;

  // The last `size` bytes that were placed have been filled, and have this CRC32C.
  virtual void NoteChecksum(size_t /*size*/, uint32_t /*crc*/) {}

  // Takes runs of `source`, each of at most kMaxLoanBytes.
  virtual absl::Status Scatter(Bytes source, std::span<const Run> runs) {
    for (const Run& run : runs) {
      WS_ASSIGN_OR_RETURN(const MutableBytes room, Place(run.target, run.length));
      CopyBytes(source.subspan(run.source, run.length), room.data());
    }
    return absl::OkStatus();
  }

  absl::Status Write(uint64_t offset, Bytes bytes) {
    while (!bytes.empty()) {
      WS_ASSIGN_OR_RETURN(const MutableBytes room,
                          Place(offset, std::min(bytes.size(), kMaxLoanBytes)));
      CopyBytes(bytes.first(room.size()), room.data());
      bytes = bytes.subspan(room.size());
      offset += room.size();
    }
    return absl::OkStatus();
  }
};

// Collects a result in memory that is already large enough.
class MemorySink : public RunSink {
 public:
  explicit MemorySink(MutableBytes memory) : memory_(memory) {}

  MutableBytes memory() const { return memory_; }

  absl::StatusOr<MutableBytes> Place(uint64_t offset, size_t size) final {
    if (offset > memory_.size() || size > memory_.size() - offset) {
      return Internal("{} bytes at {} lie outside a result of {}", size, offset, memory_.size());
    }
    return memory_.subspan(offset, size);
  }

 private:
  MutableBytes memory_;
};

}  // namespace warmstore
