#pragma once

#include <filesystem>
#include <span>

#include "client/formats/export_options.h"
#include "tensor/tensor_source.h"

namespace warmstore {

// Writes a TensorFlow V2 checkpoint of one data shard, atomically and durably as
// staged_files.h describes.
//
// A path that ends in '/' or is an existing folder, or any path if `options` has files, is a
// folder. It gets model.ckpt.* and a `checkpoint` file. Any other path is a prefix.
//
// Each tensor must be one whole slice, and is asked for its bytes once, in the given order.
// What the format cannot hold is refused with INVALID_ARGUMENT before that.
absl::Status WriteTfCheckpoint(const std::filesystem::path& prefix_or_folder,
                               std::span<const TensorSource> tensors,
                               const ExportOptions& options = {});

}  // namespace warmstore
