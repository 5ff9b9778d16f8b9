#include "storage/sealed_record.h"

#include "storage/store_folder.h"
#include "tensor/crc32c.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr size_t kVersionOffset = 8;
constexpr size_t kLengthOffset = 12;
constexpr size_t kMessageOffset = 16;

uint64_t SizeOf(std::string_view head) {
  return kMessageOffset + LoadUnaligned<uint32_t>(&head[kLengthOffset]) + sizeof(uint32_t);
}

}  // namespace

std::string Seal(std::string_view magic, const google::protobuf::MessageLite& message) {
  std::string record(magic);
  AppendLittleEndian(kFormatVersion, record);
  AppendLittleEndian(static_cast<uint32_t>(message.ByteSizeLong()), record);
  message.AppendToString(&record);
  AppendLittleEndian(Crc32c(AsBytes(record)), record);
  return record;
}

absl::StatusOr<uint64_t> Unseal(std::string_view magic, const File& file,
                                google::protobuf::MessageLite& message) {
  std::string record(kMessageOffset, '\0');
  WS_RETURN_IF_ERROR(ReadExactly(file, 0, AsMutableBytes(record)));
  WS_ASSIGN_OR_RETURN(const uint64_t file_size, file.Size());
  if (record.starts_with(magic) && SizeOf(record) <= file_size) {
    record.resize(SizeOf(record));
    WS_RETURN_IF_ERROR(ReadExactly(file, 0, AsMutableBytes(record)));
  }
  WS_RETURN_IF_ERROR(Unseal(magic, record, message));
  return record.size();
}

absl::Status Unseal(std::string_view magic, std::string_view record,
                    google::protobuf::MessageLite& message) {
  if (!record.starts_with(magic)) return DataLoss("the file does not start with {}", magic);
  if (record.size() < kMessageOffset || record.size() < SizeOf(record))
    return DataLoss("the file is cut off");
  const uint64_t crc_offset = SizeOf(record) - sizeof(uint32_t);
  if (Crc32c(AsBytes(record).first(crc_offset)) != LoadUnaligned<uint32_t>(&record[crc_offset])) {
    return DataLoss("the file fails its checksum");
  }
  if (const auto version = LoadUnaligned<uint32_t>(&record[kVersionOffset]);
      version > kFormatVersion) {
    return FailedPrecondition("the file has format {}, and this warmstore reads up to {}; upgrade",
                              version, kFormatVersion);
  }
  if (message.ParseFromArray(&record[kMessageOffset],
                             static_cast<int>(crc_offset - kMessageOffset)))
    return absl::OkStatus();
  return DataLoss("the file is malformed");
}

}  // namespace warmstore
