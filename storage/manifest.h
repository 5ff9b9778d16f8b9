// Manifests: one file for each version, and the truth about what a store holds.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "storage/data_file.h"
#include "storage/store_folder.h"
#include "store_format.pb.h"

namespace warmstore {

// Each returns once its change is durable. After an error the manifest may or
// may not be there.
absl::Status PublishManifest(const StoreFolder& folder, const stored::Manifest& manifest,
                             StoreFolder::IfExists if_exists = StoreFolder::IfExists::kFail);
absl::Status RemoveManifest(const StoreFolder& folder, const v1::VersionInfo& version);

absl::StatusOr<stored::Manifest> ReadManifest(const StoreFolder& folder,
                                              const v1::VersionInfo& version);

// The parts of data files that the version needs, by file id.
std::map<std::string, Extents> DataFilesOf(const stored::Manifest& manifest);

}  // namespace warmstore
