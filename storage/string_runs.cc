#include "storage/string_runs.h"

#include <algorithm>
#include <vector>

namespace warmstore {

absl::Status StringAssembler::Append(SegmentReader& segment, uint64_t segment_count, Run run) {
  constexpr uint64_t kEnd = sizeof(uint64_t);
  std::vector<uint64_t> ends;
  while (run.length > 0) {
    const uint64_t count = std::min(run.length, kMaxLoanBytes / kEnd);
    // ends[0] is where the first string starts: the end of the one before it.
    ends.assign(count + 1, 0);
    const uint64_t unstored = run.source == 0 ? 1 : 0;
    WS_RETURN_IF_ERROR(segment.Read((run.source + unstored - 1) * kEnd,
                                    AsMutableBytes(ends).subspan(unstored * kEnd)));
    const uint64_t start = ends.front();
    const uint64_t size = ends.back() - start;
    for (uint64_t& end : ends) end += bytes_done_ - start;
    WS_RETURN_IF_ERROR(sink_.Write(run.target * kEnd, AsBytes(ends).subspan(kEnd)));
    WS_RETURN_IF_ERROR(
        segment.Copy({segment_count * kEnd + start, count_ * kEnd + bytes_done_, size}, sink_));
    WS_RETURN_IF_ERROR(segment.Flush(sink_));
    bytes_done_ += size;
    run = {run.source + count, run.target + count, run.length - count};
  }
  return absl::OkStatus();
}

absl::Status StringEndsChecker::Check(Bytes bytes) {
  while (remaining_ > 0 && !bytes.empty()) {
    const size_t size = std::min(bytes.size(), sizeof end_ - end_bytes_done_);
    CopyBytes(bytes.first(size), reinterpret_cast<std::byte*>(&end_) + end_bytes_done_);
    bytes = bytes.subspan(size);
    end_bytes_done_ += size;
    if (end_bytes_done_ < sizeof end_) break;
    end_bytes_done_ = 0;
    --remaining_;
    if (end_ < previous_end_ || (remaining_ == 0 && end_ != text_size_)) {
      return InvalidArgument("its end offsets do not ascend to its {} bytes of text", text_size_);
    }
    previous_end_ = end_;
  }
  return absl::OkStatus();
}

}  // namespace warmstore
