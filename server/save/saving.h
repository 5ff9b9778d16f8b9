#pragma once

#include <optional>
#include <span>

#include "server/save/draft.h"

namespace warmstore {

// One Save stream. Unless Commit succeeds, the store is left as it was.
class Saving {
 public:
  explicit Saving(Store& store) : store_(store) {}

  absl::Status Take(const v1::SaveRequest& request, std::span<const Bytes> payload);
  absl::StatusOr<v1::VersionInfo> Commit() &&;

 private:
  absl::Status Begin(const v1::SaveRequest& request);

  Store& store_;
  std::optional<VersionIdentity> identity_;
  std::optional<v1::VersionInfo> saved_by_earlier_try_;
  std::unique_ptr<VersionReader> base_;
  Draft draft_{store_};
};

// The base that the first message of a stream names, or null.
absl::StatusOr<std::unique_ptr<VersionReader>> OpenBase(Store& store,
                                                        const v1::SaveRequest& request);

}  // namespace warmstore
