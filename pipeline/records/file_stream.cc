#include "pipeline/records/file_stream.h"

#include <isa-l/igzip_lib.h>

namespace warmstore::pipeline {

FileStream::FileStream(Environment& environment, std::string path, const std::string& compression)
    : path_(std::move(path)), file_(environment.OpenFile(path_)) {
  if (!IsCompressed(path_, compression)) return;
  inflater_ = std::make_unique<inflate_state>();
  isal_inflate_init(inflater_.get());
  inflater_->crc_flag = wrapper_ = compression == "ZLIB" ? ISAL_ZLIB : ISAL_GZIP;
}

FileStream::~FileStream() = default;

void FileStream::Seek(uint64_t offset, size_t size) {
  if (inflater_) {
    while (offset_ < offset && !Peek(1).empty())
      Skip(std::min<uint64_t>(Peek(1).size(), offset - offset_));
    return;
  }
  window_.Resize(0);
  start_ = 0;
  has_ended_ = false;
  offset_ = file_offset_ = std::min(offset, file_.size);
  read_size_ = std::max<size_t>(size, 1);
}

size_t FileStream::Read(MutableBytes out) {
  const size_t count = OrFail(file_.read(file_offset_, out));
  file_offset_ += count;
  return count;
}

// It grows by doubling, so a damaged length cannot make it take memory for bytes that are not
// there.
void FileStream::Refill(size_t size) {
  if (size > kMaxArrayBytes) Fail(ResourceExhausted("a record is over the limit of 1 GiB"));
  const size_t kept = window_.size() - start_;
  if (kept > 0) std::memmove(window_.data(), window_.data() + start_, kept);
  window_.Resize(kept);
  start_ = 0;
  while (window_.size() < size && !has_ended_) {
    OrFail(damage_);
    const size_t filled = window_.size();
    window_.Resize(filled + std::max(read_size_, filled));
    const MutableBytes room = AsMutableBytes(window_).subspan(filled);
    const size_t count = inflater_ ? Inflate(room) : Read(room);
    window_.Resize(filled + count);
    has_ended_ = count < room.size() && damage_.ok();
  }
}

size_t FileStream::Inflate(MutableBytes out) {
  inflate_state& state = *inflater_;
  state.next_out = reinterpret_cast<uint8_t*>(out.data());
  state.avail_out = out.size();
  while (state.avail_out > 0 && damage_.ok()) {
    if (state.avail_in == 0) {
      compressed_.Resize(kReadBytes);
      state.avail_in = Read(AsMutableBytes(compressed_));
      state.next_in = compressed_.As<uint8_t>().data();
    }
    const bool is_drained = state.avail_in == 0;
    if (is_drained && (state.block_state == ISAL_BLOCK_FINISH || !has_compressed_bytes_)) break;
    has_compressed_bytes_ = true;
    if (state.block_state == ISAL_BLOCK_FINISH) {  // Another member follows.
      isal_inflate_reset(&state);
      state.crc_flag = wrapper_;
    }
    const uint32_t room = state.avail_out;
    if (isal_inflate(&state) < 0) {
      damage_ = DataLoss("it is damaged, or is not {}", wrapper_ == ISAL_ZLIB ? "zlib" : "gzip");
    } else if (is_drained && state.avail_out == room && state.block_state != ISAL_BLOCK_FINISH) {
      damage_ = DataLoss("its compressed data is cut off");
    }
  }
  return out.size() - state.avail_out;
}

}  // namespace warmstore::pipeline
