#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tensor/tensor_source.h"

namespace warmstore {

enum class CheckpointFormat : uint8_t { kSafetensors, kTensorFlow };

// Another library's checkpoint. Its tensors read their files on demand.
struct Checkpoint {
  std::vector<TensorSource> tensors;
  std::map<std::string, std::string> metadata;
  CheckpointFormat format = CheckpointFormat::kSafetensors;
  // These two are only known of a stored version.
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> ties;  // The original of each tied tensor.
};

// Opens a TensorFlow V2 checkpoint (a prefix, a folder or a SavedModel) or
// safetensors (a file, a sharded index or a folder).
absl::StatusOr<Checkpoint> OpenCheckpoint(const std::filesystem::path& path);

}  // namespace warmstore
