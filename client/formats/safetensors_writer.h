// Writes safetensors, atomically and durably as staged_files.h describes.
//
// Each tensor must be one whole slice, and is asked for its bytes once, in
// SafetensorsWriteOrder. What the format cannot hold is refused with INVALID_ARGUMENT before
// that. "format" in the metadata is always "pt", which Hugging Face's loaders look for.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "client/formats/export_options.h"
#include "tensor/tensor_source.h"

namespace warmstore {

// One file, however large.
absl::Status WriteSafetensorsFile(const std::filesystem::path& path,
                                  std::span<const TensorSource> tensors,
                                  const ExportOptions& options = {});

// model.safetensors, or past `max_shard_bytes` numbered shards and their index.
absl::Status WriteSafetensorsFolder(const std::filesystem::path& folder,
                                    std::span<const TensorSource> tensors,
                                    const ExportOptions& options = {});

// Positions in `tensors`: wider elements first, and otherwise as given. The format allows
// no padding, so this is what keeps every tensor aligned. Looks only at dtypes.
std::vector<size_t> SafetensorsWriteOrder(std::span<const TensorSource> tensors);

}  // namespace warmstore
