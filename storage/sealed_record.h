// A protobuf message at the start of a file, under a checksum:
//   magic (8 bytes), format version (4), length (4), message, CRC32C of all that (4)
#pragma once

#include <google/protobuf/message_lite.h>

#include <string>
#include <string_view>

#include "storage/file_system.h"

namespace warmstore {

inline constexpr std::string_view kManifestMagic = "WSMANIFT";
inline constexpr std::string_view kDataFileMagic = "WSDATAFL";
inline constexpr std::string_view kPolicyMagic = "WSPOLICY";
inline constexpr std::string_view kLogEntryMagic = "WSLOGENT";
inline constexpr std::string_view kCheckpointMagic = "WSLOGCKP";
inline constexpr std::string_view kRoundMagic = "WSROUNDS";

std::string Seal(std::string_view magic, const google::protobuf::MessageLite& message);

// Returns the record's length. Returns DATA_LOSS if it is damaged, and
// FAILED_PRECONDITION if it is sound but in a newer format.
absl::StatusOr<uint64_t> Unseal(std::string_view magic, const File& file,
                                google::protobuf::MessageLite& message);
absl::Status Unseal(std::string_view magic, std::string_view record,
                    google::protobuf::MessageLite& message);

}  // namespace warmstore
