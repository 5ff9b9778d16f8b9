// Fixed-width elements are stored as they are in memory.
//
// Strings are all their lengths as varints, a masked CRC of the lengths, then all their bytes.
// Each variant is its length as a varint, its bytes, and a masked CRC of everything so far.
// CRCs take a length not as its varint but as an integer: 8 bytes for a variant or a string of
// 4 GiB or more, and else 4.
#include "client/formats/tf_data.h"

#include <algorithm>

#include "client/formats/tf_table.h"
#include "tensor/crc32c.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

absl::Status ChecksumMismatch() {
  return DataLoss("its bytes fail their checksum. Copy or download the checkpoint again");
}

absl::Status LengthMismatch() {
  return DataLoss("the lengths of its elements do not add up to its size");
}

// Reads stored elements from front to back, and keeps their CRC. Only short
// fields go through its buffer.
class Cursor {
 public:
  Cursor(const InputFile& file, const TfElements& elements)
      : file_(file), next_(elements.offset), end_(elements.offset + elements.size) {}

  uint64_t remaining() const { return buffered_.size() + (end_ - next_); }
  uint32_t masked_crc() const { return MaskTfCrc(crc_); }

  absl::StatusOr<uint64_t> ReadLength(DType dtype) {
    constexpr size_t kLongestVarint = 10;
    WS_RETURN_IF_ERROR(Prefetch(kLongestVarint));
    const std::optional<uint64_t> length = ConsumeVarint(buffered_);
    if (!length || *length > remaining()) return LengthMismatch();
    crc_ = SumTfLength(dtype, *length, crc_);
    return *length;
  }

  // Reads a CRC, which must match what came before it.
  absl::Status VerifyCrc() {
    WS_RETURN_IF_ERROR(Prefetch(sizeof crc_));
    if (buffered_.size() < sizeof crc_) return LengthMismatch();
    if (LoadUnaligned<uint32_t>(buffered_.data()) != masked_crc()) return ChecksumMismatch();
    crc_ = Crc32c(AsBytes(buffered_).first(sizeof crc_), crc_);
    return Skip(sizeof crc_);
  }

  // Leaves the CRC behind.
  absl::Status Skip(uint64_t size) {
    if (size > remaining()) return LengthMismatch();
    const size_t from_buffer = std::min(size, buffered_.size());
    buffered_.remove_prefix(from_buffer);
    next_ += size - from_buffer;
    return absl::OkStatus();
  }

  absl::Status CopyTo(uint64_t size, ByteSink& sink) {
    while (size > 0) {
      WS_ASSIGN_OR_RETURN(const MutableBytes room, sink.Extend(std::min(size, kMaxLoanBytes)));
      const size_t from_buffer = std::min(room.size(), buffered_.size());
      CopyBytes(AsBytes(buffered_).first(from_buffer), room.data());
      WS_RETURN_IF_ERROR(file_.ReadAt(next_, room.subspan(from_buffer)));
      WS_RETURN_IF_ERROR(Skip(room.size()));
      crc_ = Crc32c(room, crc_);
      size -= room.size();
    }
    return absl::OkStatus();
  }

 private:
  // Buffers at least `size` bytes, or all that remain.
  absl::Status Prefetch(size_t size) {
    constexpr uint64_t kBufferBytes = 16 << 10;
    if (buffered_.size() >= size || next_ == end_) return absl::OkStatus();
    next_ -= buffered_.size();
    buffer_.resize(std::min(end_ - next_, kBufferBytes));
    WS_RETURN_IF_ERROR(file_.ReadAt(next_, AsMutableBytes(buffer_)));
    buffered_ = buffer_;
    next_ += buffer_.size();
    return absl::OkStatus();
  }

  const InputFile& file_;
  uint64_t next_;  // Where the bytes after `buffered_` lie.
  uint64_t end_;
  std::string buffer_;
  std::string_view buffered_;
  uint32_t crc_ = 0;
};

// Calls `visit(end)` with each element's end offset, and gives the last.
// Leaves `cursor` at the first string's bytes, or after the last variant.
template <typename Visit>
absl::StatusOr<uint64_t> ForEachEnd(const TfElements& elements, Cursor& cursor,
                                    const Visit& visit) {
  const bool is_string = elements.dtype == DType::kString;
  uint64_t end = 0;
  for (int64_t i = 0; i < elements.count; ++i) {
    WS_ASSIGN_OR_RETURN(const uint64_t length, cursor.ReadLength(elements.dtype));
    end += length;
    if (end > elements.size) return LengthMismatch();
    if (!is_string) WS_RETURN_IF_ERROR(cursor.Skip(length + sizeof(uint32_t)));
    WS_RETURN_IF_ERROR(visit(end));
  }
  if (is_string) WS_RETURN_IF_ERROR(cursor.VerifyCrc());
  if (cursor.remaining() != (is_string ? end : 0)) return LengthMismatch();
  return end;
}

absl::Status CopyEnds(const TfElements& elements, Cursor& cursor, ByteSink& sink) {
  uint64_t unclaimed = elements.count * sizeof(uint64_t);
  MutableBytes room;
  const auto write = [&](uint64_t end) -> absl::Status {
    if (room.empty()) {
      WS_ASSIGN_OR_RETURN(room, sink.Extend(std::min(unclaimed, kMaxLoanBytes)));
      unclaimed -= room.size();
    }
    std::memcpy(room.data(), &end, sizeof end);
    room = room.subspan(sizeof end);
    return absl::OkStatus();
  };
  return ForEachEnd(elements, cursor, write).status();
}

absl::Status CopyVariants(int64_t count, Cursor& cursor, ByteSink& sink) {
  for (int64_t i = 0; i < count; ++i) {
    WS_ASSIGN_OR_RETURN(const uint64_t length, cursor.ReadLength(DType::kVariant));
    WS_RETURN_IF_ERROR(cursor.CopyTo(length, sink));
    WS_RETURN_IF_ERROR(cursor.VerifyCrc());
  }
  return absl::OkStatus();
}

}  // namespace

uint32_t SumTfLength(DType dtype, uint64_t length, uint32_t crc) {
  const size_t width = dtype == DType::kString && length <= UINT32_MAX ? 4 : 8;
  return Crc32c(std::as_bytes(std::span(&length, 1)).first(width), crc);
}

absl::StatusOr<uint64_t> MeasureTfElements(const InputFile& file, const TfElements& elements) {
  Cursor cursor(file, elements);
  WS_ASSIGN_OR_RETURN(const uint64_t bytes,
                      ForEachEnd(elements, cursor, [](uint64_t) { return absl::OkStatus(); }));
  return elements.count * sizeof(uint64_t) + bytes;
}

absl::Status CopyTfElements(const InputFile& file, const TfElements& elements, ByteSink& sink) {
  Cursor cursor(file, elements);
  if (elements.dtype == DType::kVariant) {
    // The lengths lie between the elements, so gathering them takes a pass of its own.
    Cursor lengths(file, elements);
    WS_RETURN_IF_ERROR(CopyEnds(elements, lengths, sink));
    WS_RETURN_IF_ERROR(CopyVariants(elements.count, cursor, sink));
  } else {
    if (elements.dtype == DType::kString) WS_RETURN_IF_ERROR(CopyEnds(elements, cursor, sink));
    WS_RETURN_IF_ERROR(cursor.CopyTo(cursor.remaining(), sink));
  }
  return cursor.masked_crc() == elements.masked_crc ? absl::OkStatus() : ChecksumMismatch();
}

}  // namespace warmstore
