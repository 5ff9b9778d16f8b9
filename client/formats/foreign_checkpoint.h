// Recognises files that users take for checkpoints, but that no reader here can open.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "client/formats/input_file.h"

namespace warmstore {

// Returns an error that says what `path` is, if it is or holds a checkpoint of
// PyTorch, Keras or TensorFlow V1, or a Git LFS pointer.
absl::Status RefuseForeignCheckpoint(const std::filesystem::path& path);

// Returns FAILED_PRECONDITION if `file` only stands in for one kept in Git LFS.
absl::Status RefuseLfsPointer(const InputFile& file);

}  // namespace warmstore
