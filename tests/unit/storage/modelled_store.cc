#include "tests/unit/storage/modelled_store.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "storage/manifest.h"

namespace warmstore {
namespace {

absl::StatusOr<Version> ReadUnlessDamaged(Store& store, const std::string& ref) {
  const auto read = [&]() -> absl::StatusOr<Version> {
    WS_ASSIGN_OR_RETURN(VersionReader reader, store.Read(ref));
    absl::Status manifest = ReadManifest(store.folder(), reader.info()).status();
    if (absl::IsDataLoss(manifest)) return manifest;
    return ReadVersion(reader);
  };
  absl::StatusOr<Version> version = read();
  if (absl::IsDataLoss(version.status())) return ModelledStore::kDamaged;
  return version;
}

}  // namespace

ModelledStore::ModelledStore() { spdlog::set_level(spdlog::level::off); }

void ModelledStore::Reopen() {
  Close();
  absl::StatusOr<std::unique_ptr<Store>> store = Store::Open(kRoot, disk_);
  error_.Update(store.status());
  if (store.ok()) store_ = *std::move(store);
}

bool ModelledStore::Save(const std::string& ref, const Version& version, const std::string& id) {
  return Change({{ref, version}},
                [&](Store& store) { return SaveVersion(store, ref, version, ++saves_, id); });
}

bool ModelledStore::Delete(const std::string& ref) {
  return Change({{ref, std::nullopt}}, [&](Store& store) { return store.Delete(ref); });
}

bool ModelledStore::Change(const Outcome& outcome,
                           const std::function<absl::Status(Store&)>& action) {
  if (!store_) {
    error_.Update(FailedPrecondition("the store is not open"));
    return false;
  }
  const absl::Status status = action(*store_);
  error_.Update(status);
  if (status.ok()) {
    for (const auto& [ref, state] : outcome) allowed_[ref].clear();
  }
  Allow(outcome);
  return status.ok();
}

void ModelledStore::Allow(const Outcome& outcome) {
  for (const auto& [ref, state] : outcome) {
    allowed_.try_emplace(ref, 1).first->second.push_back(state);
  }
}

std::string ModelledStore::Damage(const std::string& ref, Part part) {
  const StoreFolder& folder = store_->folder();
  const stored::Manifest manifest = store_->Read(ref).value().ToManifest().value();
  std::string path = part == Part::kManifest
                         ? folder.ManifestPath(manifest.version())
                         : folder.DataFilePath(DataFilesOf(manifest).begin()->first);
  disk_.FlipBits(path, disk_.Snapshot(path).at(path).size() - 1, 1);
  allowed_[ref] = {kDamaged};
  return path;
}

absl::Status ModelledStore::Compare(bool settle) {
  WS_ASSIGN_OR_RETURN(const auto listing, store_->List(""));
  std::set<std::string> listed;
  for (const v1::VersionInfo& version : listing) {
    listed.insert(RefOf(version));
    if (!allowed_.contains(RefOf(version))) return Internal("{} was never saved", RefOf(version));
  }
  for (auto& [ref, states] : allowed_) {
    std::optional<Version> found;
    if (listed.contains(ref)) {
      const bool may_be_damaged = std::count(states.begin(), states.end(), kDamaged) > 0;
      WS_ASSIGN_OR_RETURN(
          found, may_be_damaged ? ReadUnlessDamaged(*store_, ref) : ReadVersion(*store_, ref));
    }
    if (std::find(states.begin(), states.end(), found) == states.end()) {
      return Internal("{} {}", ref,
                      !found          ? "is lost"
                      : states.back() ? "has the wrong contents"
                                      : "is back from the dead");
    }
    if (settle) states = {std::move(found)};
  }
  return absl::OkStatus();
}

absl::Status ModelledStore::CheckNoOrphans() {
  const StoreFolder& folder = store_->folder();
  // The fake disk can keep both names of a renamed file.
  std::set<std::string> needed = {kRoot + "/FORMAT", kRoot + "/FORMAT.new", kRoot + "/LOCK"};
  WS_ASSIGN_OR_RETURN(const auto listing, store_->List(""));
  for (const v1::VersionInfo& version : listing) {
    needed.insert(folder.ManifestPath(version));
    const absl::StatusOr<stored::Manifest> manifest = ReadManifest(folder, version);
    // Nobody knows then which files are needed.
    if (!manifest.ok() && allowed_[RefOf(version)] == States{kDamaged}) return absl::OkStatus();
    WS_RETURN_IF_ERROR(manifest.status());
    for (const auto& [id, extents] : DataFilesOf(*manifest)) needed.insert(folder.DataFilePath(id));
  }
  for (const auto& [path, bytes] : disk_.Snapshot(kRoot)) {
    if (needed.contains(path) || path.starts_with(folder.CatalogFolder()) ||
        path.starts_with(folder.PolicyFolder()) || path.starts_with(folder.DamagedFolder()))
      continue;
    return Internal("{} is an orphan", path);
  }
  return absl::OkStatus();
}

absl::Status ModelledStore::ReopenAndCheck() {
  TakeError().IgnoreError();
  Reopen();
  WS_RETURN_IF_ERROR(TakeError());
  WS_RETURN_IF_ERROR(Compare(true));
  for (const auto& promise : promises_) WS_RETURN_IF_ERROR(promise());
  return CheckNoOrphans();
}

}  // namespace warmstore
