#pragma once

#include "storage/catalog.h"

namespace warmstore {

// Opens the catalog and makes it agree with the manifests, rebuilding it if it
// is lost, damaged or lists a version that is gone. A manifest that cannot be
// read is listed as a damaged version, so that no ref silently skips it.
absl::StatusOr<std::unique_ptr<Catalog>> RecoverCatalog(const StoreFolder& folder);

}  // namespace warmstore
