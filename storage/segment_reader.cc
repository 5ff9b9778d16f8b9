#include "storage/segment_reader.h"

#include <algorithm>

#include "tensor/crc32c.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr uint64_t kChecksumsPerRead = 256;
// From this length on, a read of its own costs less than a copy out of the window.
constexpr uint64_t kMinDirectBytes = 16 << 10;

}  // namespace

absl::StatusOr<SegmentReader> SegmentReader::Open(std::shared_ptr<const DataFile> file,
                                                  const stored::Segment& segment,
                                                  uint64_t window_bytes) {
  SegmentReader reader;
  WS_ASSIGN_OR_RETURN(reader.position_, file->Locate({segment.offset(), StoredSize(segment)}));
  reader.file_ = std::move(file);
  reader.size_ = segment.size();
  reader.block_size_ = segment.block_size();
  reader.window_bytes_ = reader.RoundDown(std::clamp<uint64_t>(window_bytes, 1, kMaxLoanBytes) +
                                          reader.block_size_ - 1);
  return reader;
}

absl::Status SegmentReader::CopySlowly(Run run, RunSink& sink) {
  if (run.source > size_ || run.length > size_ - run.source) {
    return DataLoss("a segment of {} bytes is too short for its slice", size_);
  }
  while (run.length > 0) {
    const bool joins_window = !queued_.empty() && queued_.size() < kMaxQueued &&
                              run.source >= window_begin_ && run.source < window_limit_ &&
                              RoundDown(run.source) <= window_end_;
    if (!joins_window) {
      WS_RETURN_IF_ERROR(Flush(sink));
      window_begin_ = window_end_ = RoundDown(run.source);
      window_limit_ = std::min(size_, window_begin_ + window_bytes_);
    }
    const uint64_t end = std::min(run.source + run.length, window_limit_);
    const uint64_t length = end - run.source;
    const bool is_whole_blocks = run.source == window_begin_ && end == RoundUp(end);
    const bool is_cached = run.source - cached_begin_ < cached_.size();
    if (!joins_window && is_whole_blocks && !is_cached &&
        length >= std::min(size_, kMinDirectBytes)) {
      WS_ASSIGN_OR_RETURN(const MutableBytes room, sink.Place(run.target, length));
      WS_RETURN_IF_ERROR(ReadBlocks(run.source, room));
    } else {
      queued_.push_back({run.source, run.target, length});
      window_end_ = std::max(window_end_, RoundUp(end));
    }
    run = {end, run.target + length, run.length - length};
  }
  return absl::OkStatus();
}

absl::Status SegmentReader::Flush(RunSink& sink) {
  if (queued_.empty()) return absl::OkStatus();
  WS_RETURN_IF_ERROR(CacheWindow());
  for (const Run& run : queued_) {
    WS_ASSIGN_OR_RETURN(const MutableBytes room, sink.Place(run.target, run.length));
    std::memcpy(room.data(), cached_.data() + (run.source - cached_begin_), run.length);
  }
  queued_.clear();
  return absl::OkStatus();
}

absl::Status SegmentReader::Read(uint64_t offset, MutableBytes out) {
  MemorySink sink(out);
  WS_RETURN_IF_ERROR(Copy({offset, 0, out.size()}, sink));
  return Flush(sink);
}

absl::Status SegmentReader::CacheWindow() {
  const uint64_t cached_end = cached_begin_ + cached_.size();
  uint64_t kept = 0;
  if (window_begin_ >= cached_begin_ && window_begin_ < cached_end) {
    if (window_end_ <= cached_end) return absl::OkStatus();
    kept = cached_end - window_begin_;
    std::memmove(cached_.data(), cached_.data() + (window_begin_ - cached_begin_), kept);
  }
  cached_begin_ = window_begin_;
  cached_.Resize(window_end_ - window_begin_);
  absl::Status status = ReadBlocks(window_begin_ + kept, AsMutableBytes(cached_).subspan(kept));
  if (!status.ok()) cached_.Resize(0);
  return status;
}

void SegmentReader::WillRead(const Extents& ranges) const {
  constexpr uint64_t kChecksumBytesAhead = 16 << 10;
  const uint64_t end_of_checksums =
      size_ + (size_ + block_size_ - 1) / block_size_ * sizeof(uint32_t);
  Extents plan;
  uint64_t checksums_asked_to = 0;
  for (const Extent& range : ranges) {
    const uint64_t begin = RoundDown(std::min(range.offset, size_));
    plan.push_back({position_ + begin, RoundUp(range.offset + range.size) - begin});
    const uint64_t first = size_ + begin / block_size_ * sizeof(uint32_t);
    if (first + kChecksumsPerRead * sizeof(uint32_t) <= checksums_asked_to ||
        checksums_asked_to == end_of_checksums)
      continue;
    const uint64_t from = std::max(first, checksums_asked_to);
    checksums_asked_to = std::min(end_of_checksums, from + kChecksumBytesAhead);
    // Before its blocks, so that reading it does not count as having passed them.
    plan.insert(plan.end() - 1, {position_ + from, checksums_asked_to - from});
  }
  file_->file().WillRead(plan);
}

absl::Status SegmentReader::ReadBlocks(uint64_t offset, MutableBytes out) {
  absl::Status status = ReadBlocksOnce(offset, out);
  if (!absl::IsDataLoss(status) || !file_->file().ForgetCopies()) return status;
  checksums_.clear();
  return ReadBlocksOnce(offset, out);
}

absl::Status SegmentReader::ReadBlocksOnce(uint64_t offset, MutableBytes out) {
  const auto annotated = [&](const absl::Status& status) {
    return status.ok() ? status : Annotate(status, "data file " + Hex(file_->id()));
  };
  if (size_ <= block_size_ && checksums_.empty()) {
    // A read costs more than a copy of this size, so the checksum comes with the block.
    thread_local std::vector<std::byte> both;
    both.resize(size_ + sizeof(uint32_t));
    WS_RETURN_IF_ERROR(annotated(ReadExactly(file_->file(), position_, both)));
    CopyBytes(Bytes(both).first(size_), out.data());
    checksums_ = {LoadUnaligned<uint32_t>(&both[size_])};
  } else if (const absl::Status read = ReadExactly(file_->file(), position_ + offset, out);
             !read.ok()) {
    return annotated(read);
  }
  for (uint64_t done = 0; done < out.size(); done += block_size_) {
    const absl::StatusOr<uint32_t> expected = ChecksumOf((offset + done) / block_size_);
    if (!expected.ok()) return annotated(expected.status());
    if (Crc32c(out.subspan(done, std::min(block_size_, out.size() - done))) != *expected) {
      return annotated(
          DataLoss("the block at byte {} fails its checksum", position_ + offset + done));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> SegmentReader::ChecksumOf(uint64_t block) {
  if (block - first_checksum_ >= checksums_.size()) {
    const uint64_t blocks = (size_ + block_size_ - 1) / block_size_;
    std::vector<uint32_t> checksums(std::min(kChecksumsPerRead, blocks - block));
    WS_RETURN_IF_ERROR(ReadExactly(file_->file(), position_ + size_ + block * sizeof(uint32_t),
                                   AsMutableBytes(checksums)));
    checksums_ = std::move(checksums);
    first_checksum_ = block;
  }
  return checksums_[block - first_checksum_];
}

}  // namespace warmstore
