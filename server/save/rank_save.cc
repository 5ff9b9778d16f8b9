#include "server/save/rank_save.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "server/ranks.h"
#include "server/save/assembly.h"

namespace warmstore {

absl::Status CheckFirstRequest(const v1::SaveRequest& first) {
  const v1::Writer& writer = first.writer();
  if (!first.has_step() || writer.attempt().empty()) {
    return InvalidArgument(
        "ranks that save together need a step, and an attempt that names their launch");
  }
  WS_RETURN_IF_ERROR(CheckRank(writer.rank(), writer.world_size()));
  if (writer.timeout_seconds() >= 0) return Ref{first.name(), first.step()}.Check();
  return InvalidArgument("a timeout of {} seconds is not positive", writer.timeout_seconds());
}

absl::Status CheckStepIsFree(Store& store, const v1::SaveRequest& first) {
  WS_ASSIGN_OR_RETURN(const auto earlier,
                      store.Precheck({{first.name(), first.step()}, first.version_id()}));
  return earlier ? AlreadyExists("{} already has this version_id", RefOf(*earlier))
                 : absl::OkStatus();
}

v1::SaveRequest SettingsOf(const v1::SaveRequest& first) {
  v1::SaveRequest settings;
  settings.set_name(first.name());
  settings.set_step(first.step());
  settings.set_version_id(first.version_id());
  settings.set_base(first.base());
  settings.set_base_id(first.base_id());
  *settings.mutable_writer() = first.writer();
  return settings;
}

absl::Status CheckRanksAgree(const v1::SaveRequest& earlier, const v1::SaveRequest& later) {
  const v1::Writer& settings = earlier.writer();
  const v1::Writer& writer = later.writer();
  if (later.base() == earlier.base() && !later.base_id().empty() && !earlier.base_id().empty() &&
      later.base_id() != earlier.base_id()) {
    return InvalidArgument("ranks {} and {} found different versions as the base {}",
                           settings.rank(), writer.rank(), Quoted(earlier.base()));
  }
  if (writer.world_size() == settings.world_size() && later.base() == earlier.base())
    return absl::OkStatus();
  return InvalidArgument("rank {} has world_size {} and base {}, but rank {} has {} and {}",
                         writer.rank(), writer.world_size(), Quoted(later.base()), settings.rank(),
                         settings.world_size(), Quoted(earlier.base()));
}

double TimeoutSecondsOf(const v1::Writer& writer) {
  return writer.timeout_seconds() > 0 ? writer.timeout_seconds() : 600;
}

absl::Status TwoProcessesAre(const v1::Writer& writer) {
  return InvalidArgument(
      "two processes are rank {} of the attempt {}; give each launch its own attempt",
      writer.rank(), Quoted(writer.attempt()));
}

absl::Status WentAway(int rank) {
  return absl::AbortedError(fmt::format("rank {} went away before it had finished", rank));
}

absl::Status NothingHasCome(const v1::Writer& settings, const std::set<int>& seated,
                            const std::set<int>& finished) {
  constexpr size_t kMost = 10;
  std::vector<std::string> ranks;
  for (int rank = 0; rank < settings.world_size() && ranks.size() < kMost; ++rank) {
    if (finished.contains(rank)) continue;
    ranks.push_back(fmt::format("rank {}{}", rank, seated.contains(rank) ? "" : " (never joined)"));
  }
  return absl::DeadlineExceededError(fmt::format("nothing has come for {} seconds from {}",
                                                 TimeoutSecondsOf(settings),
                                                 fmt::join(ranks, ", ")));
}

absl::StatusOr<v1::VersionInfo> CommitRanks(Store& store, const Ref& ref,
                                            std::span<Draft* const> drafts,
                                            const std::vector<std::string>& version_ids,
                                            VersionReader* base) {
  const std::unique_ptr<Upload> upload = store.NewUpload();
  WS_ASSIGN_OR_RETURN(stored::Manifest manifest,
                      Assemble(drafts, /*are_ranks=*/true, base, *upload));
  WS_RETURN_IF_ERROR(upload->Finish());
  manifest.mutable_writer_ids()->Assign(version_ids.begin(), version_ids.end());
  return store.Commit({ref, version_ids.front()}, std::move(manifest));
}

absl::StatusOr<v1::VersionInfo> FindSavedBy(Store& store, const v1::SaveRequest& first) {
  const std::string ref = Ref{first.name(), first.step()}.ToString();
  const absl::StatusOr<VersionReader> version = store.Read(ref);
  if (!absl::IsNotFound(version.status())) {
    WS_RETURN_IF_ERROR(version.status());
    WS_ASSIGN_OR_RETURN(const auto manifest, store.backend().ReadManifest(version->info()));
    if (std::ranges::count(manifest.writer_ids(), first.version_id()) > 0) return version->info();
  }
  return absl::AbortedError(
      ref + " was not saved: the connection broke or the server restarted; save it again");
}

}  // namespace warmstore
