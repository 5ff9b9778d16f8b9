#include "io/segment_reader.h"

#include <algorithm>

#include "tensor/crc32c.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr uint64_t kChecksumsPerRead = 256;
// From this length on, a read of its own costs less than a copy out of the window.
constexpr uint64_t kMinDirectBytes = 16 << 10;

uint64_t NumBlocks(const SegmentPlace& place) {
  return (place.size + place.block_size - 1) / place.block_size;
}

}  // namespace

SegmentReader::SegmentReader(SegmentPlace place, uint64_t window_bytes)
    : place_(std::move(place)),
      window_bytes_(RoundDown(std::clamp<uint64_t>(window_bytes, 1, kMaxLoanBytes) +
                              place_.block_size - 1)) {}

absl::Status SegmentReader::CopySlowly(Run run, RunSink& sink) {
  if (run.source > place_.size || run.length > place_.size - run.source) {
    return DataLoss("a segment of {} bytes is too short for its slice", place_.size);
  }
  while (run.length > 0) {
    const bool joins_window = !queued_.empty() && queued_.size() < kMaxQueued &&
                              run.source >= window_begin_ && run.source < window_limit_ &&
                              RoundDown(run.source) <= window_end_;
    if (!joins_window) {
      WS_RETURN_IF_ERROR(Flush(sink));
      window_begin_ = window_end_ = RoundDown(run.source);
      window_limit_ = std::min(place_.size, window_begin_ + window_bytes_);
    }
    const uint64_t end = std::min(run.source + run.length, window_limit_);
    const uint64_t length = end - run.source;
    const bool is_whole_blocks = run.source == window_begin_ && end == RoundUp(end);
    const bool is_cached = run.source - cached_begin_ < cached_.size();
    if (!joins_window && is_whole_blocks && !is_cached &&
        length >= std::min(place_.size, kMinDirectBytes)) {
      WS_ASSIGN_OR_RETURN(const MutableBytes room, sink.Place(run.target, length));
      WS_ASSIGN_OR_RETURN(const uint32_t crc, ReadBlocks(run.source, room));
      sink.NoteChecksum(length, crc);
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
  for (Run& run : queued_) run.source -= cached_begin_;
  absl::Status status = sink.Scatter(AsBytes(cached_), queued_);
  queued_.clear();
  return status;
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
  absl::Status status =
      ReadBlocks(window_begin_ + kept, AsMutableBytes(cached_).subspan(kept)).status();
  if (!status.ok()) cached_.Resize(0);
  return status;
}

void SegmentReader::WillRead(const Extents& ranges) const {
  constexpr uint64_t kChecksumBytesAhead = 16 << 10;
  const uint64_t end_of_checksums = place_.size + NumBlocks(place_) * sizeof(uint32_t);
  Extents plan;
  uint64_t checksums_asked_to = 0;
  for (const Extent& range : ranges) {
    const uint64_t begin = RoundDown(std::min(range.offset, place_.size));
    plan.push_back({place_.position + begin, RoundUp(range.offset + range.size) - begin});
    const uint64_t first = place_.size + begin / place_.block_size * sizeof(uint32_t);
    if (first + kChecksumsPerRead * sizeof(uint32_t) <= checksums_asked_to ||
        checksums_asked_to == end_of_checksums)
      continue;
    const uint64_t from = std::max(first, checksums_asked_to);
    checksums_asked_to = std::min(end_of_checksums, from + kChecksumBytesAhead);
    // Before its blocks, so that reading it does not count as having passed them.
    plan.insert(plan.end() - 1, {place_.position + from, checksums_asked_to - from});
  }
  place_.file->WillRead(plan);
}

absl::StatusOr<uint32_t> SegmentReader::ReadBlocks(uint64_t offset, MutableBytes out) {
  absl::StatusOr<uint32_t> crc = ReadBlocksOnce(offset, out);
  if (absl::IsDataLoss(crc.status()) && place_.file->ForgetCopies()) {
    checksums_.clear();
    crc = ReadBlocksOnce(offset, out);
  }
  return crc.ok() ? crc : Annotate(crc.status(), "data file " + Hex(std::string(place_.file_id)));
}

absl::StatusOr<uint32_t> SegmentReader::ReadBlocksOnce(uint64_t offset, MutableBytes out) {
  if (place_.size <= place_.block_size && checksums_.empty()) {
    // A read costs more than a copy of this size, so the checksum comes with the block.
    thread_local std::vector<std::byte> both;
    both.resize(place_.size + sizeof(uint32_t));
    WS_RETURN_IF_ERROR(ReadExactly(*place_.file, place_.position, both));
    CopyBytes(Bytes(both).first(place_.size), out.data());
    checksums_ = {LoadUnaligned<uint32_t>(&both[place_.size])};
  } else {
    WS_RETURN_IF_ERROR(ReadExactly(*place_.file, place_.position + offset, out));
  }
  uint32_t crc = 0;
  for (uint64_t done = 0; done < out.size(); done += place_.block_size) {
    WS_ASSIGN_OR_RETURN(const uint32_t expected, ChecksumOf((offset + done) / place_.block_size));
    const Bytes block = out.subspan(done, std::min(place_.block_size, out.size() - done));
    if (Crc32c(block) != expected)
      return DataLoss("the block at byte {} fails its checksum", place_.position + offset + done);
    crc = Crc32cOfBoth(crc, expected, block.size());
  }
  return crc;
}

absl::StatusOr<uint32_t> SegmentReader::ChecksumOf(uint64_t block) {
  if (block - first_checksum_ >= checksums_.size()) {
    std::vector<uint32_t> checksums(std::min(kChecksumsPerRead, NumBlocks(place_) - block));
    WS_RETURN_IF_ERROR(ReadExactly(*place_.file,
                                   place_.position + place_.size + block * sizeof(uint32_t),
                                   AsMutableBytes(checksums)));
    checksums_ = std::move(checksums);
    first_checksum_ = block;
  }
  return checksums_[block - first_checksum_];
}

}  // namespace warmstore
