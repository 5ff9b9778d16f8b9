#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tensor/tensor_source.h"

namespace warmstore {

// Another library's checkpoint. Its tensors read their files on demand.
struct Checkpoint {
  std::vector<TensorSource> tensors;
  std::map<std::string, std::string> metadata;
};

// Opens a TensorFlow V2 checkpoint (a prefix, a folder or a SavedModel) or
// safetensors (a file, a sharded index or a folder).
absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path);

}  // namespace warmstore
