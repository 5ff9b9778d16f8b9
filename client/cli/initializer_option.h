#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "warmstore_remap.pb.h"

namespace warmstore {

// Reads `--init`, which is written as kInitializerSyntax says.
absl::StatusOr<v1::Initializer> ParseInitializer(const std::string& text, uint64_t seed);

// Reads `--on-duplicate`.
absl::StatusOr<v1::OnDuplicate> ParseOnDuplicate(const std::string& text);

}  // namespace warmstore
