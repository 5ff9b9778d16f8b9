// Sets versions aside, and brings them back. Each move is durable by itself, and a
// call that was cut short can be repeated. Both return the versions as they are now.
#pragma once

#include <string>
#include <vector>

#include "storage/store.h"

namespace warmstore {

// Moves the steps after `ref` to a new bundle "NAME~N", highest first.
absl::StatusOr<std::vector<v1::VersionInfo>> Rewind(Store& store, const std::string& ref);

// Moves all of "NAME~SUFFIX", or one version of it, back to NAME.
absl::StatusOr<std::vector<v1::VersionInfo>> Restore(Store& store, const std::string& ref);

// `prefix` with the lowest number from 1 that makes it no bundle's name.
absl::StatusOr<std::string> UnusedBundleName(Store& store, const std::string& prefix);

}  // namespace warmstore
