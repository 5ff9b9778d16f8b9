#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "storage/store.h"

namespace warmstore {

// In the names of bundles that a repair has set aside, which only a check by ref takes in.
inline constexpr const char* kDamagedSuffix = "~damaged";

// Checks the manifest and every block of the version `ref`, or of all versions
// if it is empty. Damage is a finding, not an error. Calls `proceed` often, and
// stops if that fails.
absl::StatusOr<v1::VerifyResponse> Verify(Store& store, const std::string& ref,
                                          absl::FunctionRef<absl::Status()> proceed);

}  // namespace warmstore
