// What a rank's save comes to, whether the ranks meet in one server or in a bucket.
#pragma once

#include <set>

#include "server/save/draft.h"

namespace warmstore {

// One SavePart stream. If it ends before its rank has finished, every rank fails.
class RankSave {
 public:
  virtual ~RankSave() = default;

  // The first request joins the round, or asks for the outcome of an earlier stream.
  virtual absl::Status Take(const v1::SaveRequest& request, std::span<const Bytes> payload) = 0;
  // Waits for the other ranks, for as long as `proceed` succeeds.
  virtual absl::StatusOr<v1::VersionInfo> Commit(Store::Proceed proceed) = 0;
};

absl::Status CheckFirstRequest(const v1::SaveRequest& first);
// Fails if the commit is sure to.
absl::Status CheckStepIsFree(Store& store, const v1::SaveRequest& first);
// The request without its contents.
v1::SaveRequest SettingsOf(const v1::SaveRequest& first);
// Given two ranks' first requests.
absl::Status CheckRanksAgree(const v1::SaveRequest& earlier, const v1::SaveRequest& later);
double TimeoutSecondsOf(const v1::Writer& writer);

absl::Status TwoProcessesAre(const v1::Writer& writer);
absl::Status WentAway(int rank);
absl::Status NothingHasCome(const v1::Writer& settings, const std::set<int>& seated,
                            const std::set<int>& finished);

// Both lists are by rank. `base` may be null.
absl::StatusOr<v1::VersionInfo> CommitRanks(Store& store, const Ref& ref,
                                            std::span<Draft* const> drafts,
                                            const std::vector<std::string>& version_ids,
                                            VersionReader* base);

// The version that the stream with this version_id has had a part in, or else ABORTED.
absl::StatusOr<v1::VersionInfo> FindSavedBy(Store& store, const v1::SaveRequest& first);

}  // namespace warmstore
