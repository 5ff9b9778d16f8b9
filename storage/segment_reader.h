#pragma once

#include <memory>
#include <vector>

#include "storage/data_file.h"
#include "tensor/run_pattern.h"
#include "tensor/sinks.h"

namespace warmstore {

// Reads verified bytes of one segment. Given runs in ascending order, it merges
// neighbours into one read, skips blocks that no run needs, and reads no block
// twice unless runs overlap. Returns DATA_LOSS if a block fails its checksum.
class SegmentReader {
 public:
  // No read is longer than `window_bytes`, rounded up to whole blocks.
  static absl::StatusOr<SegmentReader> Open(std::shared_ptr<const DataFile> file,
                                            const stored::Segment& segment, uint64_t window_bytes);

  // Queues a run of bytes for `sink`. Call Flush after the last one.
  absl::Status Copy(Run run, RunSink& sink) {
    const uint64_t end = run.source + run.length;
    if (!queued_.empty() && run.source >= window_begin_ && run.source < window_end_ + block_size_ &&
        end <= window_limit_ && queued_.size() < kMaxQueued) [[likely]] {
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

  SegmentReader() = default;

  uint64_t RoundDown(uint64_t offset) const { return offset & ~(block_size_ - 1); }
  uint64_t RoundUp(uint64_t offset) const {
    return std::min(size_, RoundDown(offset + block_size_ - 1));
  }

  absl::Status CopySlowly(Run run, RunSink& sink);
  absl::Status CacheWindow();
  absl::Status ReadBlocks(uint64_t offset, MutableBytes out);
  absl::Status ReadBlocksOnce(uint64_t offset, MutableBytes out);
  absl::StatusOr<uint32_t> ChecksumOf(uint64_t block);

  std::shared_ptr<const DataFile> file_;
  uint64_t position_ = 0;
  uint64_t size_ = 0;
  uint64_t block_size_ = 0;
  uint64_t window_bytes_ = 0;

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
