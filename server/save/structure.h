// Combines the saved structures of several ranks, or of a version and its base.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "warmstore_tensor.pb.h"

namespace warmstore {

// Dictionaries and sequences merge part by part, and null yields to anything.
// Returns INVALID_ARGUMENT, naming the place, where the two differ otherwise.
absl::Status MergeAgreeing(const v1::Value& other, v1::Value& structure);

// Dictionaries merge part by part, and all else of `base` is replaced.
void MergeOver(const v1::Value& newer, v1::Value& base);

absl::flat_hash_set<std::string> TensorsIn(const v1::Value& structure);

// Puts those of `tensors` that it lacks at its top level, each under its name.
absl::Status AddMissing(const std::vector<std::string>& tensors, v1::Value& structure);

}  // namespace warmstore
