#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "storage/store.h"

namespace warmstore {

// Checks the manifest and every block of the version `ref`, or of all versions
// if it is empty. Damage is a finding, not an error. Calls `proceed` often, and
// stops if that fails.
absl::StatusOr<v1::VerifyResponse> Verify(Store& store, const std::string& ref,
                                          absl::FunctionRef<absl::Status()> proceed);

}  // namespace warmstore
