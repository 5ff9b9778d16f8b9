#include "wire/proto_fields.h"

#include <cstring>

#include "tensor/errors.h"

namespace warmstore {

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

void AppendTag(int number, WireType type, std::string& out) {
  AppendVarint(static_cast<uint64_t>(number) << 3 | static_cast<uint64_t>(type), out);
}

void AppendDelimiter(int number, uint64_t size, std::string& out) {
  AppendTag(number, WireType::kDelimited, out);
  AppendVarint(size, out);
}

void AppendField(int number, uint64_t value, std::string& out) {
  AppendTag(number, WireType::kVarint, out);
  AppendVarint(value, out);
}

void AppendField(int number, std::string_view bytes, std::string& out) {
  AppendDelimiter(number, bytes.size(), out);
  out += bytes;
}

std::optional<uint64_t> ConsumeVarint(std::string_view& input) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !input.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(input.front());
    input.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::optional<ProtoField> ConsumeFieldHead(std::string_view& input) {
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

absl::Status ForEachField(std::string_view message,
                          absl::FunctionRef<absl::Status(const ProtoField&)> visit) {
  while (!message.empty()) {
    std::optional<ProtoField> field = ConsumeFieldHead(message);
    if (!field || (field->type == WireType::kDelimited && field->value > message.size())) {
      return DataLoss("malformed protobuf message");
    }
    if (field->type == WireType::kDelimited) {
      field->bytes = message.substr(0, field->value);
      message.remove_prefix(field->value);
    }
    WS_RETURN_IF_ERROR(visit(*field));
  }
  return absl::OkStatus();
}

}  // namespace warmstore
