#include "storage/rewind.h"

#include <algorithm>

#include "storage/retention.h"

namespace warmstore {
namespace {

using Versions = std::vector<v1::VersionInfo>;

absl::StatusOr<Versions> MoveAll(Store& store, Versions versions, const std::string& bundle,
                                 const std::string& kept_id = "") {
  for (const v1::VersionInfo& version : versions) {
    if (version.damage().empty()) continue;
    return DataLoss("the manifest of {} is damaged; run `warmstore repair` first", RefOf(version));
  }
  for (auto version = versions.rbegin(); version != versions.rend(); ++version) {
    WS_ASSIGN_OR_RETURN(*version, store.Move(*version, bundle, kept_id));
  }
  return versions;
}

// Or a restore that is refused half-way would leave the bundle with steps of two histories.
absl::Status CheckStepsAreFree(Store& store, const Versions& versions, const std::string& bundle) {
  WS_ASSIGN_OR_RETURN(const Versions present, store.List(bundle));
  for (const v1::VersionInfo& version : versions) {
    const auto occupant =
        std::ranges::lower_bound(present, version.step(), {}, &v1::VersionInfo::step);
    if (occupant == present.end() || occupant->step() != version.step() ||
        IsSameCommit(*occupant, version)) {
      continue;
    }
    return AlreadyExists("{} already exists, so nothing was restored; rewind or delete it first",
                         RefOf(*occupant));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Versions> Rewind(Store& store, const std::string& ref) {
  WS_ASSIGN_OR_RETURN(const Ref kept, Ref::Parse(ref));
  if (!kept.step || kept.is_set_aside()) {
    return InvalidArgument("rewinding needs a step of a bundle, as in {}@0", kept.home());
  }
  // Every rank of a job may ask at once. And retention must not delete the step that is
  // kept, for the sake of later ones that are on their way out.
  const Store::Turn turn = HoldRetention(store, kept.name);
  WS_ASSIGN_OR_RETURN(const VersionReader kept_version, store.Read(ref));
  WS_ASSIGN_OR_RETURN(Versions later, store.List(kept.name));
  std::erase_if(later, [&](const auto& version) { return version.step() <= *kept.step; });
  WS_ASSIGN_OR_RETURN(const std::string aside, UnusedBundleName(store, kept.name + "~"));
  return MoveAll(store, std::move(later), aside, kept_version.info().id());
}

absl::StatusOr<Versions> Restore(Store& store, const std::string& ref) {
  WS_ASSIGN_OR_RETURN(const Ref aside, Ref::Parse(ref));
  if (!aside.is_set_aside()) {
    return InvalidArgument("{} is not set aside; such bundles are named like {}~1", ref,
                           aside.name);
  }
  const Store::Turn turn = HoldRetention(store, aside.home());
  WS_RETURN_IF_ERROR(store.Read(ref).status());
  WS_ASSIGN_OR_RETURN(Versions versions, store.List(aside.name));
  std::erase_if(versions,
                [&](const auto& version) { return aside.step && version.step() != *aside.step; });
  WS_RETURN_IF_ERROR(CheckStepsAreFree(store, versions, aside.home()));
  return MoveAll(store, std::move(versions), aside.home());
}

absl::StatusOr<std::string> UnusedBundleName(Store& store, const std::string& prefix) {
  for (int number = 1;; ++number) {
    std::string name = prefix + std::to_string(number);
    WS_ASSIGN_OR_RETURN(const Versions versions, store.List(name));
    if (versions.empty()) return name;
  }
}

}  // namespace warmstore
