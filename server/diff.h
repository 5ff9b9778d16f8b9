#pragma once

#include "absl/functional/function_ref.h"
#include "storage/version_reader.h"

namespace warmstore {

// Compares two versions' arrays, without reading those whose data they share.
// Calls `proceed` often, and stops if that fails.
absl::StatusOr<v1::DiffResponse> Diff(VersionReader& old_version, VersionReader& new_version,
                                      absl::FunctionRef<absl::Status()> proceed);

}  // namespace warmstore
