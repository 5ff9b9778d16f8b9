#pragma once

#include <memory>
#include <vector>

#include "io/file.h"
#include "tensor/buffer.h"
#include "tensor/sinks.h"

namespace warmstore {

// Where some bytes lie, followed by a CRC32C for each block of them.
struct SegmentPlace {
  std::shared_ptr<const File> file;
  std::string_view file_id;  // For messages. It lives as long as the file.
  uint64_t position = 0;
  uint64_t size = 0;
  uint64_t block_size = 0;
};

// Reads verified bytes of one segment. Given runs in ascending order, it merges
// neighbours into one read, skips blocks that no run needs, and reads no block
// twice unless runs overlap. Returns DATA_LOSS if a block fails its checksum.
class SegmentReader {
 public:
  // No read is longer than `window_bytes`, rounded up to whole blocks.
  explicit SegmentReader(SegmentPlace place, uint64_t window_bytes = kMaxLoanBytes);

  const SegmentPlace& place() const { return place_; }

  // Queues a run of bytes for `sink`. Call Flush after the last one.
  absl::Status Copy(Run run, RunSink& sink) {
    const uint64_t end = run.source + run.length;
    if (!queued_.empty() && run.source >= window_begin_ &&
        run.source < window_end_ + place_.block_size && end <= window_limit_ &&
        queued_.size() < kMaxQueued) [[likely]] {
      queued_.push_back(run);
      window_end_ = std::max(window_end_, RoundUp(end));
      return absl::OkStatus();
    }
    return CopySlowly(run, sink);
  }
  absl::Status Flush(RunSink& sink);

  // Lets a file that is far away fetch the blocks and checksums of these ascending ranges early.
  void WillRead(const Extents& ranges) const;

  // Copy and Flush in one.
  absl::Status Read(uint64_t offset, MutableBytes out);

 private:
  static constexpr size_t kMaxQueued = 4096;

  uint64_t RoundDown(uint64_t offset) const { return offset & ~(place_.block_size - 1); }
  uint64_t RoundUp(uint64_t offset) const {
    return std::min(place_.size, RoundDown(offset + place_.block_size - 1));
  }

  absl::Status CopySlowly(Run run, RunSink& sink);
  absl::Status CacheWindow();
  // Each returns the CRC32C of all that it has read.
  absl::StatusOr<uint32_t> ReadBlocks(uint64_t offset, MutableBytes out);
  absl::StatusOr<uint32_t> ReadBlocksOnce(uint64_t offset, MutableBytes out);
  absl::StatusOr<uint32_t> ChecksumOf(uint64_t block);

  SegmentPlace place_;
  uint64_t window_bytes_;

  // The queued runs lie in the blocks from begin to end, which may grow to the limit.
  std::vector<Run> queued_;
  uint64_t window_begin_ = 0;
  uint64_t window_end_ = 0;
  uint64_t window_limit_ = 0;

  Buffer cached_;
  uint64_t cached_begin_ = 0;
  std::vector<uint32_t> checksums_;
  uint64_t first_checksum_ = 0;
};

}  // namespace warmstore
