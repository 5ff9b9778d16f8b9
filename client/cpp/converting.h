// Warm-starts a checkpoint from files to files.
#pragma once

#include "client/cpp/client.h"

namespace warmstore {

// Does the job in the store of `scratch`, which should be a new one. Only the
// tensors that change pass through it. Takes all but the names of versions from
// `request`. Without `remaps` or renames, only the format changes.
absl::StatusOr<v1::WarmStartResponse> Convert(const Client& scratch, Checkpoint checkpoint,
                                              const SaveOptions& assets,
                                              v1::WarmStartRequest request,
                                              std::span<const RemapArgument> remaps,
                                              const std::filesystem::path& out,
                                              const OutputOptions& output);

}  // namespace warmstore
