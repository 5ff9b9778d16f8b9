// tf_data.cc describes the layout.
#include "client/formats/tf_data_writer.h"

#include <deque>

#include "client/formats/export_steps.h"
#include "client/formats/tf_table.h"
#include "tensor/crc32c.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

// Passes on stored elements, and keeps their size and CRC.
class SummingSink final : public ByteSink {
 public:
  explicit SummingSink(ByteSink& sink) : sink_(sink) {}

  uint64_t size() const { return size_; }
  uint32_t MaskedCrc() {
    SumLoan();
    return MaskTfCrc(crc_);
  }

  absl::StatusOr<MutableBytes> Extend(size_t size) override {
    SumLoan();
    WS_ASSIGN_OR_RETURN(loan_, sink_.Extend(size));
    size_ += size;
    return loan_;
  }

  absl::Status AppendLength(DType dtype, uint64_t length) {
    SumLoan();
    crc_ = SumTfLength(dtype, length, crc_);
    std::string varint;
    AppendVarint(length, varint);
    size_ += varint.size();
    return sink_.Append(AsBytes(varint));
  }

  absl::Status AppendCrc() {
    const uint32_t crc = MaskedCrc();
    return Append(std::as_bytes(std::span(&crc, 1)));
  }

 private:
  // Lent room is known to be filled only at the next call.
  void SumLoan() {
    if (!loan_.empty()) crc_ = Crc32c(std::exchange(loan_, {}), crc_);
  }

  ByteSink& sink_;
  MutableBytes loan_;
  uint64_t size_ = 0;
  uint32_t crc_ = 0;
};

// Takes strings or variants in warmstore's encoding, cut anywhere, and gives TensorFlow's.
class Transcoder final : public ByteSink {
 public:
  Transcoder(const TensorSource& tensor, SummingSink& out)
      : dtype_(tensor.dtype),
        ends_left_(NumElements(tensor.shape)),
        last_end_(tensor.slices[0].byte_size - ends_left_ * sizeof(uint64_t)),
        out_(out) {}

  absl::StatusOr<MutableBytes> Extend(size_t size) override {
    WS_RETURN_IF_ERROR(Flush());
    pending_.resize(pending_.size() + size);
    return AsMutableBytes(pending_).last(size);
  }

  // Converts all that has been given, except for part of an end.
  absl::Status Flush() {
    Bytes input = AsBytes(pending_);
    for (; ends_left_ > 0 && input.size() >= sizeof end_; input = input.subspan(sizeof end_)) {
      WS_RETURN_IF_ERROR(TakeEnd(LoadUnaligned<uint64_t>(input.data())));
    }
    if (ends_left_ == 0) {
      if (end_ != last_end_) return BadEnds();
      const Bytes bytes = std::exchange(input, {});
      WS_RETURN_IF_ERROR(dtype_ == DType::kString ? TakeStrings(bytes) : TakeVariants(bytes));
    }
    pending_.erase(0, pending_.size() - input.size());
    return absl::OkStatus();
  }

 private:
  static absl::Status BadEnds() {
    return DataLoss("the ends of its elements do not ascend to its last byte");
  }

  absl::Status TakeEnd(uint64_t end) {
    if (end < end_ || end > last_end_) return BadEnds();
    const uint64_t length = end - std::exchange(end_, end);
    --ends_left_;
    if (dtype_ == DType::kString) return out_.AppendLength(dtype_, length);
    variant_lengths_.push_back(length);
    return absl::OkStatus();
  }

  absl::Status TakeStrings(Bytes bytes) {
    if (!std::exchange(started_, true)) WS_RETURN_IF_ERROR(out_.AppendCrc());
    return out_.Append(bytes);
  }

  absl::Status TakeVariants(Bytes bytes) {
    for (; !variant_lengths_.empty(); variant_lengths_.pop_front()) {
      uint64_t& left = variant_lengths_.front();
      if (!std::exchange(started_, true)) WS_RETURN_IF_ERROR(out_.AppendLength(dtype_, left));
      const size_t size = std::min<uint64_t>(left, bytes.size());
      WS_RETURN_IF_ERROR(out_.Append(bytes.first(size)));
      bytes = bytes.subspan(size);
      left -= size;
      if (left > 0) break;
      WS_RETURN_IF_ERROR(out_.AppendCrc());
      started_ = false;
    }
    return absl::OkStatus();
  }

  DType dtype_;
  uint64_t ends_left_;
  uint64_t last_end_;
  SummingSink& out_;
  std::string pending_;
  uint64_t end_ = 0;
  // All lengths come first here, but are stored between the variants.
  std::deque<uint64_t> variant_lengths_;
  // Whether what precedes the strings' bytes, or the next variant's, is written.
  bool started_ = false;
};

}  // namespace

absl::StatusOr<TfElements> WriteTfElements(const TensorSource& tensor, uint64_t offset,
                                           ByteSink& sink) {
  SummingSink out(sink);
  if (IsFixedWidth(tensor.dtype)) {
    WS_RETURN_IF_ERROR(CopyWholeTensor(tensor, out));
  } else {
    Transcoder transcoder(tensor, out);
    WS_RETURN_IF_ERROR(CopyWholeTensor(tensor, transcoder));
    WS_RETURN_IF_ERROR(Annotate(transcoder.Flush(), "tensor " + Quoted(tensor.name)));
  }
  return TfElements{tensor.dtype, NumElements(tensor.shape), offset, out.size(), out.MaskedCrc()};
}

}  // namespace warmstore
