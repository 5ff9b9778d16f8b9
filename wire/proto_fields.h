// Just enough of protobuf's encoding for code that cannot link libprotobuf.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace warmstore {

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

void AppendVarint(uint64_t value, std::string& out);
void AppendTag(int number, WireType type, std::string& out);
// What precedes the `size` bytes of a string, packed array or nested message.
void AppendDelimiter(int number, uint64_t size, std::string& out);
void AppendField(int number, uint64_t value, std::string& out);
void AppendField(int number, std::string_view bytes, std::string& out);
// The same as a string of its own.
template <typename Value>
std::string EncodeField(int number, const Value& value) {
  std::string field;
  AppendField(number, value, field);
  return field;
}

// Takes a varint from the front of `input`. Gives nothing if it is cut off or too long.
inline std::optional<uint64_t> ConsumeVarint(std::string_view& input) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !input.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(input.front());
    input.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

struct ProtoField {
  int number;
  WireType type;
  uint64_t value;          // Of a number, or the length of a delimited field.
  std::string_view bytes;  // Of a delimited field.
};

// Takes a field from the front of `input`, but leaves the bytes of a delimited
// one. Gives nothing if it is malformed.
inline std::optional<ProtoField> ConsumeFieldHead(std::string_view& input) {
  const std::optional<uint64_t> tag = ConsumeVarint(input);
  if (!tag || *tag < 8 || *tag > UINT32_MAX) return std::nullopt;
  ProtoField field{static_cast<int>(*tag >> 3), static_cast<WireType>(*tag & 7)};
  if (field.type == WireType::kVarint || field.type == WireType::kDelimited) {
    const std::optional<uint64_t> value = ConsumeVarint(input);
    if (!value) return std::nullopt;
    field.value = *value;
    return field;
  }
  if (field.type != WireType::kFixed32 && field.type != WireType::kFixed64) return std::nullopt;
  const size_t size = field.type == WireType::kFixed32 ? 4 : 8;
  if (input.size() < size) return std::nullopt;
  std::memcpy(&field.value, input.data(), size);
  input.remove_prefix(size);
  return field;
}

// Visits the fields of `message` in order, and stops at the first error.
// Returns DATA_LOSS if the message is malformed.
absl::Status ForEachField(std::string_view message,
                          absl::FunctionRef<absl::Status(const ProtoField&)> visit);

}  // namespace warmstore
