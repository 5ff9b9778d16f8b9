// Decides how each moving tensor's rows are treated, from its part in the model.
#pragma once

#include <span>
#include <string>

#include "server/warm_start/discovery.h"
#include "server/warm_start/new_rows.h"

namespace warmstore {

struct TensorPolicy {
  std::string role;  // For the report.
  RowPolicy rows;
};

// All that one vocabulary indexes.
struct Family {
  absl::StatusOr<TensorPolicy> PolicyFor(const IndexedAxis& member) const;

  std::vector<IndexedAxis> weights;
  const v1::Remap& options;
  uint64_t seed;
  bool is_of_subwords;
  std::optional<bool> config_ties_head;  // Unset without a config.
};

}  // namespace warmstore
