// The .safetensors.index.json file that lists a set of shards.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "client/formats/checkpoint.h"

namespace warmstore {

// The tensors of each shard, by the shard's path from the index's folder.
using ShardContents = std::map<std::filesystem::path, std::set<std::string>>;

// Returns INVALID_ARGUMENT for a shard outside the index's folder.
absl::StatusOr<ShardContents> ReadSafetensorsIndex(const std::filesystem::path& index);

// Opens every shard, in order of name. Returns DATA_LOSS unless each holds just
// what the index says. Where their metadata differ, the first shard's counts.
absl::StatusOr<Checkpoint> OpenSafetensorsShards(const std::filesystem::path& index);

}  // namespace warmstore
