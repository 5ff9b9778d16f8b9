#pragma once

#include "storage/store.h"
#include "warmstore_upkeep.pb.h"

namespace warmstore {

// Verifies the store. Writes a damaged manifest again if the catalog has its
// contents, and sets every other damaged version aside. Deletes nothing.
absl::StatusOr<v1::RepairResponse> Repair(Store& store, Store::Proceed proceed);

}  // namespace warmstore
