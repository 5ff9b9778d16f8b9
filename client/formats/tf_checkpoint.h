#pragma once

#include <filesystem>

#include "client/formats/checkpoint.h"

namespace warmstore {

// Opens the TensorFlow V2 checkpoint of an .index file. Tensors come in order of
// name, and their slices are TensorFlow's. Sizes are checked now, and checksums
// as the bytes are read.
absl::StatusOr<Checkpoint> OpenTfCheckpoint(const std::filesystem::path& index);

}  // namespace warmstore
