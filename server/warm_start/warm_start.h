// WarmStart.
#pragma once

#include <deque>

#include "absl/functional/function_ref.h"
#include "server/warm_start/vocabulary_change.h"

namespace warmstore {

// Puts a request together from the parts that a stream brings.
struct WarmStartInput {
  absl::Status Add(v1::WarmStartRequest& part);

  v1::WarmStartRequest options;
  std::deque<RemapInput> remaps;
};

// Everything is checked before a tensor is read. Calls `proceed` often, and stops
// if that fails. Unless it succeeds, the store is left as it was.
absl::StatusOr<v1::WarmStartResponse> WarmStart(Store& store, WarmStartInput input,
                                                absl::FunctionRef<absl::Status()> proceed);

}  // namespace warmstore
