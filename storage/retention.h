// Deletes a bundle's old versions by the rule that is stored for it.
#pragma once

#include <string>

#include "storage/store.h"
#include "warmstore_upkeep.pb.h"

namespace warmstore {

// Holds off the retention of `bundle`, and changes to its rule and pins.
Store::Turn HoldRetention(Store& store, const std::string& bundle);

// Makes any change durable, and then applies the rule.
absl::StatusOr<v1::RetainResponse> Retain(Store& store, const v1::RetainRequest& request);

// Deletes nothing if the rule cannot be read.
absl::Status ApplyRetention(Store& store, const std::string& bundle);

// Store::Delete, but returns FAILED_PRECONDITION for a pinned version.
absl::Status DeleteUnlessPinned(Store& store, const std::string& ref, const std::string& id);

}  // namespace warmstore
