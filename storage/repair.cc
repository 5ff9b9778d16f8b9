#include "storage/repair.h"

#include <map>

#include "storage/rewind.h"
#include "storage/verify.h"

namespace warmstore {
namespace {

// Returns what it did.
absl::StatusOr<std::string> Mend(Store& store, const v1::VersionInfo& version,
                                 const v1::Damage& damage) {
  if (!version.damage().empty()) {
    WS_RETURN_IF_ERROR(store.Quarantine(version));
    if (store.backend().bucket() != nullptr)
      return "its manifest cannot be read; took it off the list, and keeps its objects for good";
    return "its manifest cannot be read; moved it, and the data files that no version accounts "
           "for, to " +
           Quoted(store.folder().DamagedFolder());
  }
  if (damage.is_of_manifest()) {
    WS_RETURN_IF_ERROR(store.RewriteManifest(version));
    return "wrote its manifest again from the catalog";
  }
  const std::string home = Ref{version.name()}.home();
  WS_ASSIGN_OR_RETURN(const std::string aside, UnusedBundleName(store, home + kDamagedSuffix));
  WS_ASSIGN_OR_RETURN(const v1::VersionInfo moved, store.Move(version, aside));
  return fmt::format("{} is damaged; set it aside as {}", Quoted(damage.tensor()), RefOf(moved));
}

// Comes first, because a quarantine takes the data files of every version listed as damaged.
absl::Status ReindexReadable(Store& store, v1::RepairResponse& response) {
  WS_ASSIGN_OR_RETURN(const auto versions, store.List(""));
  for (const v1::VersionInfo& version : versions) {
    if (version.damage().empty()) continue;
    WS_ASSIGN_OR_RETURN(const bool is_readable, store.Reindex(version));
    if (!is_readable) continue;
    v1::RepairResponse::Action& action = *response.add_actions();
    action.set_ref(RefOf(version));
    action.set_message("its manifest can be read again");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::RepairResponse> Repair(Store& store, Store::Proceed proceed) {
  const Store::Turn turn(store, "/repair");
  v1::RepairResponse response;
  WS_RETURN_IF_ERROR(ReindexReadable(store, response));
  WS_ASSIGN_OR_RETURN(auto versions, store.List(""));
  WS_ASSIGN_OR_RETURN(const v1::VerifyResponse findings, Verify(store, "", proceed));
  // A replica only learns of a manifest's damage when it first reads it.
  WS_ASSIGN_OR_RETURN(const auto verified, store.List(""));
  std::map<std::string, std::string> damage_by_id;
  for (const v1::VersionInfo& version : verified) damage_by_id[version.id()] = version.damage();
  for (v1::VersionInfo& version : versions) version.set_damage(damage_by_id[version.id()]);
  // A version's manifest is checked first, so damage to a tensor wins.
  std::map<std::string, v1::Damage> worst;
  for (const v1::Damage& damage : findings.damage()) worst[damage.ref()] = damage;

  for (const v1::VersionInfo& version : versions) {
    if (!worst.contains(RefOf(version)) && version.damage().empty()) continue;
    v1::RepairResponse::Action& action = *response.add_actions();
    action.set_ref(RefOf(version));
    WS_ASSIGN_OR_RETURN(*action.mutable_message(),
                        Annotate(Mend(store, version, worst[action.ref()]), action.ref()));
  }
  return response;
}

}  // namespace warmstore
