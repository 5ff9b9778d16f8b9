#include "storage/recovery.h"

#include <spdlog/spdlog.h>

#include <map>

#include "proto/conversions.h"
#include "storage/manifest.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

using VersionsByPath = std::map<std::string, v1::VersionInfo>;

absl::StatusOr<VersionsByPath> ListManifests(const StoreFolder& folder) {
  // A commit that was cut short may have left a name that is not yet durable,
  // or a delete one that is not yet durably gone. Settle both before acting.
  WS_RETURN_IF_ERROR(folder.files().SyncFolder(folder.ManifestFolder()));
  WS_ASSIGN_OR_RETURN(const auto names, folder.files().List(folder.ManifestFolder()));
  VersionsByPath versions;
  std::map<std::string, std::string> names_by_ref;
  for (const std::string& name : names) {
    if (name.starts_with('.')) continue;
    const std::optional<v1::VersionInfo> version = StoreFolder::ParseManifestName(name);
    if (!version) {
      return DataLoss("{} in {} is not named like a manifest; restore its name, or move it away",
                      Quoted(name), Quoted(folder.ManifestFolder()));
    }
    if (const auto [other, is_new] = names_by_ref.emplace(RefOf(*version), name); !is_new) {
      return DataLoss("{} and {} in {} claim the same step; move one away", Quoted(name),
                      Quoted(other->second), Quoted(folder.ManifestFolder()));
    }
    versions[folder.ManifestPath(*version)] = *version;
  }
  return versions;
}

absl::Status Index(const StoreFolder& folder, const v1::VersionInfo& version, Catalog& catalog) {
  const absl::StatusOr<stored::Manifest> manifest = ReadManifest(folder, version);
  if (manifest.ok()) return catalog.Add(*manifest);
  spdlog::error("{} is damaged: {}", RefOf(version), MessageOf(manifest.status()));
  stored::Manifest placeholder;
  *placeholder.mutable_version() = version;
  placeholder.mutable_version()->set_damage(MessageOf(manifest.status()));
  return catalog.Add(placeholder);
}

// A retry that arrives after a delete commits the same id again, with other data
// files, so a manifest's name does not prove that the catalog is up to date.
absl::Status CheckSameCommit(const StoreFolder& folder, const v1::VersionInfo& indexed) {
  // A manifest opens with its VersionInfo, which nearly always saves reading the rest.
  WS_ASSIGN_OR_RETURN(const auto file, folder.files().Open(folder.ManifestPath(indexed)));
  std::string head(512, '\0');
  head.resize(file->ReadAt(0, AsMutableBytes(head)).value_or(0));
  if (head.find(indexed.SerializeAsString()) != std::string::npos) return absl::OkStatus();

  const absl::StatusOr<stored::Manifest> manifest = ReadManifest(folder, indexed);
  // The catalog then has the only sound copy.
  if (absl::IsDataLoss(manifest.status())) return absl::OkStatus();
  WS_RETURN_IF_ERROR(manifest.status());
  if (manifest->version().commit_time_micros() == indexed.commit_time_micros()) {
    return absl::OkStatus();
  }
  return DataLoss("it lists an earlier commit of {}", RefOf(indexed));
}

absl::StatusOr<std::unique_ptr<Catalog>> CatchUp(absl::StatusOr<std::unique_ptr<Catalog>> opened,
                                                 const StoreFolder& folder,
                                                 VersionsByPath unindexed) {
  WS_ASSIGN_OR_RETURN(std::unique_ptr<Catalog> catalog, std::move(opened));
  WS_ASSIGN_OR_RETURN(const auto records, catalog->View().ListVersions(""));
  for (const stored::VersionRecord& record : records) {
    const auto found = unindexed.find(folder.ManifestPath(record.version()));
    if (found == unindexed.end()) {
      return DataLoss("it lists {}, which has no manifest", RefOf(record.version()));
    }
    // A damaged manifest is read again, in case it has been restored.
    if (!record.version().damage().empty()) continue;
    WS_RETURN_IF_ERROR(CheckSameCommit(folder, record.version()));
    unindexed.erase(found);
  }
  for (const auto& [path, version] : unindexed)
    WS_RETURN_IF_ERROR(Index(folder, version, *catalog));
  return catalog;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> RecoverCatalog(const StoreFolder& folder) {
  WS_ASSIGN_OR_RETURN(const VersionsByPath versions, ListManifests(folder));
  auto catalog = CatchUp(Catalog::Open(folder), folder, versions);
  if (catalog.ok()) return catalog;
  spdlog::warn("rebuilding the catalog: {}", MessageOf(catalog.status()));
  WS_RETURN_IF_ERROR(folder.Empty(folder.CatalogFolder()));
  catalog = CatchUp(Catalog::Open(folder), folder, versions);
  if (catalog.ok()) return catalog;
  spdlog::warn("keeping the catalog in memory until the next start: {}",
               MessageOf(catalog.status()));
  return CatchUp(Catalog::InMemory(), folder, versions);
}

}  // namespace warmstore
