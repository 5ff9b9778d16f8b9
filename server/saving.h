#pragma once

#include <memory>
#include <optional>
#include <span>

#include "server/remap/vocabulary_input.h"
#include "storage/manifest_builder.h"
#include "storage/store.h"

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
  VersionIdentity identity_;
  std::optional<v1::VersionInfo> saved_by_earlier_try_;
  std::unique_ptr<Upload> upload_;
  ManifestBuilder manifest_;
  std::vector<std::pair<v1::VocabularyDeclaration, VocabularyInput>> vocabularies_;
  bool commit_requested_ = false;
};

}  // namespace warmstore
