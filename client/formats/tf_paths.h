// The names of the files in a TensorFlow V2 checkpoint.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "client/formats/candidates.h"

namespace warmstore {

// The text file that names a folder's latest prefix.
inline constexpr std::string_view kTfStateName = "checkpoint";

// The .index files that `path` may mean. It is a prefix, one of a checkpoint's
// files, a `checkpoint` file, a folder of those, or a SavedModel.
absl::StatusOr<Candidates> FindTfCheckpoints(const std::filesystem::path& path);

std::filesystem::path TfIndexPath(std::filesystem::path prefix);
std::filesystem::path TfDataPath(const std::filesystem::path& index, uint64_t shard,
                                 uint64_t num_shards);

// Gives nothing unless `path` is named as a data shard is.
std::optional<std::string> TfPrefixOfData(const std::filesystem::path& path);

}  // namespace warmstore
