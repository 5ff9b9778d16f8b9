#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensor/buffer.h"

namespace warmstore {

// Byte strings packed end to end. Their encoding, when stored or sent as a
// tensor, is ends() followed by bytes().
class StringColumn {
 public:
  StringColumn() = default;

  // Both return INVALID_ARGUMENT unless the ends ascend to the last byte.
  static absl::StatusOr<StringColumn> FromParts(Buffer ends, Buffer bytes);
  static absl::StatusOr<StringColumn> Decode(Bytes encoding, size_t count);

  size_t size() const { return ends().size(); }
  std::span<const uint64_t> ends() const { return ends_.As<uint64_t>(); }
  Bytes bytes() const { return AsBytes(bytes_); }
  uint64_t encoded_size() const { return ends_.size() + bytes_.size(); }

  std::string_view operator[](size_t index) const {
    const uint64_t begin = index == 0 ? 0 : ends()[index - 1];
    return AsText(bytes().subspan(begin, ends()[index] - begin));
  }

  void Append(std::string_view text) {
    bytes_.Append(AsBytes(text));
    const uint64_t end = bytes_.size();
    ends_.Append(std::as_bytes(std::span(&end, 1)));
  }

 private:
  Buffer ends_;
  Buffer bytes_;
};

}  // namespace warmstore
