// Tells whole safetensors checkpoints from the shards of one.
#pragma once

#include <filesystem>

#include "client/formats/candidates.h"
#include "client/formats/checkpoint.h"

namespace warmstore {

// The files and indexes that `path`, a file or a folder, may mean. A set of shards counts once.
absl::StatusOr<Candidates> FindSafetensors(const std::filesystem::path& path);

// Opens a file or an index. Returns FAILED_PRECONDITION for one shard of a set,
// which would pass for a whole model.
absl::StatusOr<Checkpoint> OpenSafetensors(const std::filesystem::path& path);

}  // namespace warmstore
