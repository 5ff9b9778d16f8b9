#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "storage/catalog.h"

namespace warmstore {

// Replaces a data file by one with only what the versions in `catalog` use, if at
// least `dead_fraction` of it is unused. Readers that have it open are not
// affected, and a crash leaves one file or the other.
absl::Status CompactDataFile(const StoreFolder& folder, CatalogView& catalog,
                             const std::string& file_id, double dead_fraction,
                             absl::FunctionRef<absl::Status()> proceed);

}  // namespace warmstore
