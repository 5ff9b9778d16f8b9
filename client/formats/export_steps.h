// What the writers of every checkpoint format share.
#pragma once

#include <span>

#include "client/formats/export_options.h"
#include "client/formats/staged_files.h"

namespace warmstore {

// Returns INVALID_ARGUMENT unless names differ and each tensor is one slice of a fitting size.
absl::Status CheckWholeTensors(std::span<const TensorSource> tensors);

// Asks a checked tensor for its bytes. Returns DATA_LOSS if it gives too few or too many.
absl::Status CopyWholeTensor(const TensorSource& tensor, ByteSink& sink);

// Writes `weights`, and the files of `options` beside them.
absl::Status WriteExport(FilePlan weights, const ExportOptions& options);

}  // namespace warmstore
