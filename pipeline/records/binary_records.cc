// Files of records that are not lines.

#include "pipeline/records/record_format.h"
#include "tensor/crc32c.h"

namespace warmstore::pipeline {
namespace {

class Checksummed final : public RecordFormat {
 public:
  bool Next(FileStream& file, int64_t&, Element& out) const override {
    constexpr size_t kHead = kLength + kChecksum;
    const std::string_view head = file.Peek(kHead);
    if (head.empty()) return false;
    if (!IsSound(head, kLength)) {
      Fail(DataLoss("the record's length fails its checksum{}",
                    file.offset() == 0 ? "; is the file compressed, or no TFRecord?" : ""));
    }
    const size_t size = std::min<uint64_t>(LoadUnaligned<uint64_t>(head.data()), kMaxArrayBytes);
    const std::string_view body = file.Peek(kHead + size + kChecksum).substr(kHead);
    if (!IsSound(body, size)) Fail(DataLoss("the record fails its checksum"));
    out = {Array::String(body.substr(0, size))};
    file.Skip(kHead + size + kChecksum);
    return true;
  }

 private:
  static constexpr size_t kLength = sizeof(uint64_t);
  static constexpr size_t kChecksum = sizeof(uint32_t);

  // Whether `text` starts with `size` bytes and then their checksum.
  static bool IsSound(std::string_view text, size_t size) {
    if (text.size() < size + kChecksum) Fail(DataLoss("the record is cut off"));
    return MaskTfCrc(Crc32c(AsBytes(text.substr(0, size)))) == LoadUnaligned<uint32_t>(&text[size]);
  }
};

class OfOneSize final : public RecordFormat {
 public:
  OfOneSize(size_t size, size_t header, size_t footer)
      : size_(size), header_(header), footer_(footer) {}

  void Begin(FileStream& file) const override {
    if (file.Peek(header_).size() < header_) Fail(DataLoss("the file is shorter than its header"));
    file.Skip(header_);
  }

  bool Next(FileStream& file, int64_t&, Element& out) const override {
    const std::string_view rest = file.Peek(size_ + footer_);
    if (rest.size() < size_ + footer_) return GridOf(rest.size())->count > 0;
    out = {Array::String(rest.substr(0, size_))};
    file.Skip(size_);
    return true;
  }

  std::optional<Grid> GridOf(uint64_t size) const override {
    if (size < footer_ || (size - footer_) % size_ != 0)
      Fail(DataLoss("the file is no whole number of records of {} bytes", size_));
    return Grid{size_, static_cast<int64_t>((size - footer_) / size_)};
  }

 private:
  size_t size_;
  size_t header_;
  size_t footer_;
};

class Tokens final : public RecordFormat {
 public:
  Tokens(DType dtype, size_t length, size_t stride)
      : dtype_(dtype),
        width_(TraitsOf(dtype).bits / 8),
        size_(length * width_),
        stride_(stride * width_) {}

  void Begin(FileStream& file) const override {
    if (SkipNpyHeader(file).value_or(dtype_) != dtype_)
      Refuse("the file's dtype is not {}", NameOf(dtype_));
  }

  bool Next(FileStream& file, int64_t&, Element& out) const override {
    const std::string_view rest = file.Peek(std::max(size_, stride_));
    if (rest.size() < size_) return GridOf(rest.size())->count > 0;
    out = {Array::Decode(dtype_, {static_cast<int64_t>(size_ / width_)},
                         AsBytes(rest.substr(0, size_)), nullptr)};
    file.Skip(std::min(stride_, rest.size() / width_ * width_));
    return true;
  }

  std::optional<Grid> GridOf(uint64_t size) const override {
    if (size % width_ != 0) Fail(DataLoss("the file is no whole number of {}", NameOf(dtype_)));
    return Grid{stride_, size < size_ ? 0 : static_cast<int64_t>((size - size_) / stride_ + 1)};
  }

 private:
  DType dtype_;
  size_t width_;
  size_t size_;
  size_t stride_;
};

}  // namespace

Format TfRecords() { return std::make_shared<Checksummed>(); }
Format FixedRecords(size_t size, size_t header, size_t footer) {
  return std::make_shared<OfOneSize>(size, header, footer);
}
Format TokenSequences(DType dtype, size_t length, size_t stride) {
  return std::make_shared<Tokens>(dtype, length, stride);
}

std::optional<DType> SkipNpyHeader(FileStream& file) {
  const std::string_view start = file.Peek(12);
  if (!start.starts_with("\x93NUMPY") || start.size() < 12) return std::nullopt;
  const size_t size = start[6] == 1 ? 10 + LoadUnaligned<uint16_t>(&start[8])
                                    : size_t{12} + LoadUnaligned<uint32_t>(&start[8]);
  const std::string_view header = file.Peek(size).substr(0, size);
  for (const DTypeTraits& traits : AllDTypes()) {
    if (!IsInteger(traits.dtype) || ComputedAs(traits.dtype) != traits.dtype) continue;
    const std::string code =
        fmt::format("'{}{}{}'", traits.bits == 8 ? '|' : '<', traits.name[0], traits.bits / 8);
    if (header.find(code) == std::string_view::npos ||
        header.find("True") != std::string_view::npos)
      continue;
    file.Skip(header.size());
    return traits.dtype;
  }
  Refuse("the file is not a little-endian array of integers in row-major order");
}

}  // namespace warmstore::pipeline
