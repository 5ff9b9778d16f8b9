// Writes a checkpoint in another library's format.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "client/cpp/meter.h"
#include "client/formats/checkpoint.h"
#include "client/formats/export_options.h"

namespace warmstore {

struct OutputOptions {
  CheckpointFormat format = CheckpointFormat::kSafetensors;
  // Keeps only the tensors whose names start with this, and takes it off them.
  std::string select;
  // Casts floating-point tensors of 16 bits or more.
  std::optional<DType> dtype;
  bool overwrite = false;
  int64_t max_shard_bytes = ExportOptions().max_shard_bytes;
  Progress progress;
};

struct OutputSummary {
  size_t num_tensors = 0;
  uint64_t byte_size = 0;
};

// Each tensor must be one whole slice. Safetensors go in a folder with the
// checkpoint's files, or alone in a file if `path` ends in ".safetensors". For
// TensorFlow, see WriteTfCheckpoint.
absl::StatusOr<OutputSummary> WriteCheckpoint(Checkpoint checkpoint,
                                              const std::filesystem::path& path,
                                              const OutputOptions& options);

}  // namespace warmstore
