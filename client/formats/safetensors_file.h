// One .safetensors file: an 8-byte length, a JSON header of that length, then data.
#pragma once

#include <filesystem>

#include "client/formats/checkpoint.h"

namespace warmstore {

// Tensors come in the order of their bytes. Returns DATA_LOSS unless the header
// is well formed and they tile the data exactly. The data has no checksum.
absl::StatusOr<Checkpoint> OpenSafetensorsFile(const std::filesystem::path& path);

// Whether a regular file of any name begins as safetensors do.
bool StartsLikeSafetensors(const std::filesystem::path& path);

}  // namespace warmstore
