// The names of the files in a TensorFlow V2 checkpoint.
#pragma once

#include <cstdint>
#include <filesystem>

#include "client/formats/candidates.h"

namespace warmstore {

// The .index files that `path` may mean. It is a prefix, one of a checkpoint's
// files, a `checkpoint` file, a folder of those, or a SavedModel.
absl::StatusOr<Candidates> FindTfCheckpoints(const std::filesystem::path& path);

std::filesystem::path TfDataPath(const std::filesystem::path& index, uint64_t shard,
                                 uint64_t num_shards);

}  // namespace warmstore
