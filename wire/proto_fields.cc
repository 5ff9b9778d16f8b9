#include "wire/proto_fields.h"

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
