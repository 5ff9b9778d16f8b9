#include "storage/store.h"

#include <spdlog/spdlog.h>

#include <chrono>

#include "storage/manifest.h"
#include "storage/near_names.h"
#include "storage/recovery.h"
#include "storage/retention.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr const char* kCompactionKey = "/compaction";

int64_t NowMicros() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

std::vector<std::string> FileIdsOf(const stored::VersionRecord& record) {
  return {record.file_ids().begin(), record.file_ids().end()};
}

absl::StatusOr<int64_t> ChooseStep(CatalogView catalog, const Ref& ref) {
  if (ref.step) return *ref.step;
  WS_ASSIGN_OR_RETURN(const auto latest, catalog.FindVersion(ref));
  if (!latest) return 0;
  if (latest->version().step() < INT64_MAX) return latest->version().step() + 1;
  return InvalidArgument("no step follows {}; give one", RefOf(latest->version()));
}

}  // namespace

bool IsSameCommit(const v1::VersionInfo& a, const v1::VersionInfo& b) {
  return Ref{a.name()}.home() == Ref{b.name()}.home() && a.step() == b.step() &&
         a.commit_time_micros() == b.commit_time_micros();
}

Store::Turn::Turn(Store& store, std::string key) : store_(store), key_(std::move(key)) {
  std::unique_lock lock(store_.mutex_);
  store_.turn_ended_.wait(lock, [&] { return store_.turns_.insert(key_).second; });
}

Store::Turn::~Turn() {
  const std::lock_guard lock(store_.mutex_);
  store_.turns_.erase(key_);
  store_.turn_ended_.notify_all();
}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::string& path, FileSystem& files) {
  WS_ASSIGN_OR_RETURN(std::unique_ptr<StoreFolder> folder, StoreFolder::Open(files, path));
  WS_ASSIGN_OR_RETURN(auto catalog, RecoverCatalog(*folder));
  std::unique_ptr<Store> store(new Store(std::move(folder), std::move(catalog)));
  WS_RETURN_IF_ERROR(store->collector_.Sweep());
  return store;
}

absl::StatusOr<std::vector<v1::VersionInfo>> Store::List(const std::string& name) const {
  if (!name.empty()) WS_RETURN_IF_ERROR(Ref{name}.Check());
  WS_ASSIGN_OR_RETURN(auto records, catalog_->View().ListVersions(name));
  std::vector<v1::VersionInfo> versions;
  versions.reserve(records.size());
  for (stored::VersionRecord& record : records) {
    versions.push_back(std::move(*record.mutable_version()));
  }
  return versions;
}

absl::StatusOr<stored::VersionRecord> Store::Find(CatalogView& catalog, const Ref& ref,
                                                  const std::string& id) const {
  WS_ASSIGN_OR_RETURN(auto record, catalog.FindVersion(ref));
  if (record && (id.empty() || id == record->version().id())) return *std::move(record);
  if (!id.empty()) return NotFound("{} has been deleted or replaced", ref.ToString());
  WS_ASSIGN_OR_RETURN(const auto latest, catalog.FindVersion({ref.name}));
  if (latest) {
    return NotFound("there is no {}; the latest is {}", ref.ToString(), RefOf(latest->version()));
  }
  WS_ASSIGN_OR_RETURN(const auto versions, List(""));
  std::vector<std::string> names;
  for (const v1::VersionInfo& version : versions) {
    if (names.empty() || names.back() != version.name()) names.push_back(version.name());
  }
  return NotFound("there is no bundle named {}{}", Quoted(ref.name),
                  SuggestNearNames(ref.name, names));
}

absl::StatusOr<VersionReader> Store::Read(std::string_view ref, const std::string& id) {
  WS_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  while (true) {
    CatalogView before = catalog_->View();
    WS_ASSIGN_OR_RETURN(const stored::VersionRecord record, Find(before, parsed, id));
    const v1::VersionInfo& version = record.version();
    if (!version.damage().empty()) {
      return DataLoss("{} is damaged: {}", RefOf(version), version.damage());
    }
    Collector::Pin pin = collector_.Keep(FileIdsOf(record));
    // A delete between the look-up and the pin may have taken the files.
    CatalogView after = catalog_->View();
    WS_ASSIGN_OR_RETURN(const auto still, after.FindVersion({version.name(), version.step()}));
    if (still && still->version().id() == version.id() && FileIdsOf(*still) == FileIdsOf(record)) {
      return VersionReader(*folder_, std::move(after), version, std::move(pin));
    }
  }
}

absl::StatusOr<std::optional<v1::VersionInfo>> Store::Precheck(
    const VersionIdentity& identity) const {
  if (identity.ref.is_set_aside()) {
    return InvalidArgument("{} is not a name to save under: '~' marks versions that are set aside",
                           Quoted(identity.ref.name));
  }
  return FindEarlierTry(identity);
}

absl::StatusOr<std::optional<v1::VersionInfo>> Store::FindEarlierTry(
    const VersionIdentity& identity) const {
  const Ref& ref = identity.ref;
  WS_RETURN_IF_ERROR(ref.Check());
  if (identity.id.size() != kIdBytes) {
    return InvalidArgument("version_id has {} bytes, and needs {}", identity.id.size(), kIdBytes);
  }
  WS_RETURN_IF_ERROR(CheckWritable());
  CatalogView catalog = catalog_->View();
  WS_ASSIGN_OR_RETURN(const auto earlier, catalog.FindVersionById(identity.id));
  if (earlier) {
    const v1::VersionInfo& version = earlier->version();
    if (version.name() == ref.name && version.step() == ref.step.value_or(version.step())) {
      return version;
    }
    return AlreadyExists("{} already has this version_id", RefOf(version));
  }
  if (!ref.step) return std::nullopt;
  WS_ASSIGN_OR_RETURN(const auto occupant, catalog.FindVersion(ref));
  if (!occupant) return std::nullopt;
  return AlreadyExists("{} already exists; save to another step, or delete it first",
                       ref.ToString());
}

absl::StatusOr<v1::VersionInfo> Store::Commit(const VersionIdentity& identity,
                                              stored::Manifest manifest) {
  manifest.mutable_version()->set_commit_time_micros(NowMicros());
  WS_ASSIGN_OR_RETURN(v1::VersionInfo version, Publish(identity, std::move(manifest)));
  // The commit stands whatever becomes of this.
  if (const absl::Status status = ApplyRetention(*this, version.name()); !status.ok()) {
    spdlog::error("cannot apply the retention of {}: {}", version.name(), MessageOf(status));
  }
  return version;
}

absl::StatusOr<v1::VersionInfo> Store::Publish(const VersionIdentity& identity,
                                               stored::Manifest manifest) {
  const Turn id_turn(*this, "#" + identity.id);
  const Turn bundle_turn(*this, identity.ref.name);
  WS_ASSIGN_OR_RETURN(const auto earlier, FindEarlierTry(identity));
  if (earlier) return *earlier;
  WS_ASSIGN_OR_RETURN(const int64_t step, ChooseStep(catalog_->View(), identity.ref));

  v1::VersionInfo& version = *manifest.mutable_version();
  version.set_name(identity.ref.name);
  version.set_step(step);
  version.set_id(identity.id);
  absl::Status status = PublishManifest(*folder_, manifest);
  if (status.ok()) status = catalog_->Add(manifest);
  if (status.ok()) {
    spdlog::info("saved {}: {} tensors, {} bytes", RefOf(version), version.num_tensors(),
                 version.byte_size());
    return version;
  }
  if (!RemoveManifest(*folder_, version).ok()) return RefuseChangesUntilRestart(status);
  return status;
}

absl::Status Store::Delete(std::string_view ref, const std::string& id) {
  WS_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  if (!parsed.step) return InvalidArgument("deleting needs a step, as in {}@0", parsed.name);
  stored::VersionRecord record;
  {
    const Turn turn(*this, parsed.name);
    WS_RETURN_IF_ERROR(CheckWritable());
    CatalogView catalog = catalog_->View();
    absl::StatusOr<stored::VersionRecord> found = Find(catalog, parsed, id);
    if (!id.empty() && absl::IsNotFound(found.status())) return absl::OkStatus();
    WS_ASSIGN_OR_RETURN(record, std::move(found));
    absl::Status status = RemoveManifest(*folder_, record.version());
    if (status.ok()) status = catalog_->Remove(record);
    if (!status.ok()) return RefuseChangesUntilRestart(status);
  }
  spdlog::info("deleted {}", RefOf(record.version()));
  if (!record.version().damage().empty()) return collector_.Sweep();
  collector_.Release(FileIdsOf(record));
  return absl::OkStatus();
}

absl::Status Store::Compact(Proceed proceed) {
  const Turn turn(*this, kCompactionKey);
  return collector_.Compact(0.5, proceed);
}

absl::StatusOr<uint64_t> Store::Collect(Proceed proceed) {
  const auto data_bytes = [&]() -> absl::StatusOr<uint64_t> {
    WS_ASSIGN_OR_RETURN(const auto names, folder_->files().List(folder_->DataFolder()));
    uint64_t total = 0;
    for (const std::string& name : names) {
      const auto file = folder_->files().Open(folder_->DataFolder() + "/" + name);
      if (file.ok()) total += (*file)->Size().value_or(0);
    }
    return total;
  };
  WS_RETURN_IF_ERROR(CheckWritable());
  WS_ASSIGN_OR_RETURN(const auto versions, List(""));
  for (const v1::VersionInfo& version : versions) {
    if (version.damage().empty()) continue;
    return FailedPrecondition(
        "nothing is collected while the manifest of {} is damaged; run `warmstore repair`",
        RefOf(version));
  }
  // Or Compact would take files off the list, and pass over those that are mostly in use.
  const Turn turn(*this, kCompactionKey);
  WS_ASSIGN_OR_RETURN(const uint64_t before, data_bytes());
  WS_RETURN_IF_ERROR(collector_.Sweep());
  WS_RETURN_IF_ERROR(collector_.Compact(1.0 / 32, proceed));
  WS_ASSIGN_OR_RETURN(const uint64_t after, data_bytes());
  return before - std::min(before, after);
}

absl::StatusOr<v1::VersionInfo> Store::Move(const v1::VersionInfo& version,
                                            const std::string& bundle) {
  WS_ASSIGN_OR_RETURN(VersionReader reader, Read(RefOf(version), version.id()));
  WS_ASSIGN_OR_RETURN(stored::Manifest manifest, reader.ToManifest());
  // The id toggles, so that a repeated move finds its work done, and a move back restores it.
  std::string id = version.id();
  id[0] = static_cast<char>(~id[0]);
  WS_ASSIGN_OR_RETURN(auto earlier, catalog_->View().FindVersionById(id));
  // Clients choose ids, and may give one again to a step that they redo.
  if (earlier && !IsSameCommit(earlier->version(), version)) {
    earlier.reset();
    id = RandomId();
  }
  WS_ASSIGN_OR_RETURN(
      v1::VersionInfo moved,
      earlier ? earlier->version() : Publish({{bundle, version.step()}, id}, std::move(manifest)));
  WS_RETURN_IF_ERROR(Delete(RefOf(version), version.id()));
  return moved;
}

absl::StatusOr<bool> Store::Reindex(const v1::VersionInfo& version) {
  {
    const Turn turn(*this, version.name());
    WS_RETURN_IF_ERROR(CheckWritable());
    const absl::StatusOr<stored::Manifest> manifest = ReadManifest(*folder_, version);
    if (!manifest.ok()) return false;
    WS_RETURN_IF_ERROR(catalog_->Add(*manifest));
  }
  WS_RETURN_IF_ERROR(collector_.Sweep());
  return true;
}

absl::Status Store::Quarantine(const v1::VersionInfo& version) {
  // Or there may be a manifest that the catalog lacks, whose files would look unaccounted for.
  WS_RETURN_IF_ERROR(CheckWritable());
  FileSystem& files = folder_->files();
  const std::string damaged = folder_->DamagedFolder();
  WS_RETURN_IF_ERROR(files.CreateFolder(damaged));
  WS_RETURN_IF_ERROR(files.SyncFolder(damaged + "/.."));
  const auto set_aside = [&](const std::string& path) {
    const absl::Status status = files.Rename(path, damaged + path.substr(path.rfind('/')));
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  };
  WS_ASSIGN_OR_RETURN(const auto names, files.List(folder_->DataFolder()));
  for (const std::string& name : names) {
    const std::optional<std::string> id = StoreFolder::ParseDataFileName(name);
    // In this order, because an upload is pinned until it is listed.
    if (!id || collector_.IsPinned(*id)) continue;
    WS_ASSIGN_OR_RETURN(const bool is_used, catalog_->View().IsDataFileUsed(*id));
    if (!is_used) WS_RETURN_IF_ERROR(set_aside(folder_->DataFilePath(*id)));
  }
  WS_RETURN_IF_ERROR(files.SyncFolder(damaged));
  WS_RETURN_IF_ERROR(set_aside(folder_->ManifestPath(version)));
  return Delete(RefOf(version), version.id());
}

absl::Status Store::RewriteManifest(const v1::VersionInfo& version) {
  const Turn turn(*this, version.name());
  WS_ASSIGN_OR_RETURN(VersionReader reader, Read(RefOf(version), version.id()));
  WS_ASSIGN_OR_RETURN(const stored::Manifest manifest, reader.ToManifest());
  return PublishManifest(*folder_, manifest, StoreFolder::IfExists::kReplace);
}

absl::Status Store::RefuseChangesUntilRestart(const absl::Status& cause) {
  spdlog::error("the store is now read-only: {}", MessageOf(cause));
  collector_.Halt();
  const std::lock_guard lock(mutex_);
  fault_ = cause;
  return cause;
}

absl::Status Store::CheckWritable() const {
  const std::lock_guard lock(mutex_);
  if (fault_.ok()) return fault_;
  return FailedPrecondition("the store is read-only until the server restarts, because: {}",
                            MessageOf(fault_));
}

}  // namespace warmstore
