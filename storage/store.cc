#include "storage/store.h"

#include <spdlog/spdlog.h>

#include <chrono>

#include "storage/disk_backend.h"
#include "storage/near_names.h"
#include "storage/retention.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr const char* kCompactionKey = "/compaction";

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

int64_t NowMicros() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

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
  WS_ASSIGN_OR_RETURN(auto backend, DiskBackend::Open(*folder));
  return std::make_unique<Store>(std::move(folder), std::move(backend));
}

absl::StatusOr<CatalogView> Store::NewestView() const {
  WS_RETURN_IF_ERROR(backend_->CatchUp());
  return backend_->catalog().View();
}

absl::StatusOr<std::vector<v1::VersionInfo>> Store::List(const std::string& name) const {
  if (!name.empty()) WS_RETURN_IF_ERROR(Ref{name}.Check());
  WS_ASSIGN_OR_RETURN(CatalogView catalog, NewestView());
  WS_ASSIGN_OR_RETURN(auto records, catalog.ListVersions(name));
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
  WS_RETURN_IF_ERROR(backend_->CatchUp());
  while (true) {
    CatalogView before = backend_->catalog().View();
    WS_ASSIGN_OR_RETURN(const stored::VersionRecord record, Find(before, parsed, id));
    const v1::VersionInfo& version = record.version();
    if (!version.damage().empty()) {
      return DataLoss("{} is damaged: {}", RefOf(version), version.damage());
    }
    if (record.lacks_tensors()) {
      WS_RETURN_IF_ERROR(backend_->Index(version));
      continue;
    }
    Pin pin = backend_->Keep(FileIdsOf(record));
    // A delete between the look-up and the pin may have taken the files.
    CatalogView after = backend_->catalog().View();
    WS_ASSIGN_OR_RETURN(const auto still, after.FindVersion({version.name(), version.step()}));
    if (still && still->SerializeAsString() == record.SerializeAsString()) {
      return VersionReader(*backend_, std::move(after), version, std::move(pin));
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
  WS_RETURN_IF_ERROR(backend_->CheckWritable());
  WS_ASSIGN_OR_RETURN(CatalogView catalog, NewestView());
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
  manifest.mutable_version()->set_commit_time_micros(backend_->NextCommitTime());
  WS_ASSIGN_OR_RETURN(v1::VersionInfo version, Publish(identity, std::move(manifest)));
  // The commit stands whatever becomes of this.
  if (const absl::Status status = ApplyRetention(*this, version.name()); !status.ok()) {
    spdlog::error("cannot apply the retention of {}: {}", version.name(), MessageOf(status));
  }
  return version;
}

absl::StatusOr<v1::VersionInfo> Store::Publish(const VersionIdentity& identity,
                                               stored::Manifest manifest,
                                               const Premises& premises) {
  const Turn id_turn(*this, "#" + identity.id);
  const Pin once = backend_->PublishOnce(identity.id);
  const Turn bundle_turn(*this, identity.ref.name);
  v1::VersionInfo& version = *manifest.mutable_version();
  version.set_name(identity.ref.name);
  version.set_id(identity.id);
  absl::Status status;
  do {
    WS_ASSIGN_OR_RETURN(const auto earlier, FindEarlierTry(identity));
    if (earlier) return *earlier;
    WS_ASSIGN_OR_RETURN(const int64_t step, ChooseStep(backend_->catalog().View(), identity.ref));
    version.set_step(step);
    status = backend_->Publish(manifest, premises);
  } while (status == Backend::Outrun());
  WS_RETURN_IF_ERROR(status);
  spdlog::info("saved {}: {} tensors, {} bytes", RefOf(version), version.num_tensors(),
               version.byte_size());
  return version;
}

absl::Status Store::Delete(std::string_view ref, const std::string& id, const Premises& premises) {
  WS_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  if (!parsed.step) return InvalidArgument("deleting needs a step, as in {}@0", parsed.name);
  stored::VersionRecord record;
  {
    const Turn turn(*this, parsed.name);
    WS_RETURN_IF_ERROR(backend_->CheckWritable());
    WS_ASSIGN_OR_RETURN(CatalogView catalog, NewestView());
    absl::StatusOr<stored::VersionRecord> found = Find(catalog, parsed, id);
    if (!id.empty() && absl::IsNotFound(found.status())) return absl::OkStatus();
    WS_ASSIGN_OR_RETURN(record, std::move(found));
    WS_RETURN_IF_ERROR(backend_->Remove(record, premises));
  }
  spdlog::info("deleted {}", RefOf(record.version()));
  return backend_->Release(record);
}

absl::Status Store::Compact(Proceed proceed) {
  const Turn turn(*this, kCompactionKey);
  return backend_->Compact(proceed);
}

absl::StatusOr<uint64_t> Store::Collect(Proceed proceed) {
  WS_RETURN_IF_ERROR(backend_->CheckWritable());
  WS_ASSIGN_OR_RETURN(const auto versions, List(""));
  for (const v1::VersionInfo& version : versions) {
    if (version.damage().empty()) continue;
    return FailedPrecondition(
        "nothing is collected while the manifest of {} is damaged; run `warmstore repair`",
        RefOf(version));
  }
  // Or Compact would take files off the list, and pass over those that are mostly in use.
  const Turn turn(*this, kCompactionKey);
  return backend_->Collect(proceed);
}

absl::StatusOr<v1::VersionInfo> Store::Move(const v1::VersionInfo& version,
                                            const std::string& bundle,
                                            const std::string& listed_id) {
  // The id toggles, so that a repeated move finds its work done, and a move back restores it.
  std::string id = version.id();
  id[0] = static_cast<char>(~id[0]);
  absl::StatusOr<VersionReader> reader = Read(RefOf(version), version.id());
  const auto find_copy = [&]() -> absl::StatusOr<v1::VersionInfo> {
    WS_ASSIGN_OR_RETURN(const auto earlier, backend_->catalog().View().FindVersionById(id));
    if (earlier && IsSameCommit(earlier->version(), version)) return earlier->version();
    // Clients choose ids, and may give one again to a step that they redo.
    if (earlier) id = RandomId();
    return NotFound("it has not been moved");
  };
  absl::StatusOr<v1::VersionInfo> moved = find_copy();
  if (absl::IsNotFound(moved.status())) {
    WS_RETURN_IF_ERROR(reader.status());
    WS_ASSIGN_OR_RETURN(stored::Manifest manifest, reader->ToManifest());
    moved = Publish({{bundle, version.step()}, id}, std::move(manifest), {listed_id, version.id()});
    // Another replica may be making the same move.
    if (!moved.ok() && backend_->bucket() != nullptr) {
      if (auto theirs = find_copy(); theirs.ok()) moved = std::move(theirs);
    }
  }
  WS_RETURN_IF_ERROR(moved.status());
  if (backend_->bucket() == nullptr) WS_RETURN_IF_ERROR(Delete(RefOf(version), version.id()));
  return moved;
}

absl::StatusOr<bool> Store::Reindex(const v1::VersionInfo& version) {
  const Turn turn(*this, version.name());
  WS_RETURN_IF_ERROR(backend_->CheckWritable());
  return backend_->Reindex(version);
}

absl::Status Store::Quarantine(const v1::VersionInfo& version) {
  // Or there may be a manifest that the catalog lacks, whose files would look unaccounted for.
  WS_RETURN_IF_ERROR(backend_->CheckWritable());
  WS_RETURN_IF_ERROR(backend_->SetFilesAside(version));
  return Delete(RefOf(version), version.id());
}

absl::Status Store::RewriteManifest(const v1::VersionInfo& version) {
  const Turn turn(*this, version.name());
  WS_ASSIGN_OR_RETURN(VersionReader reader, Read(RefOf(version), version.id()));
  WS_ASSIGN_OR_RETURN(const stored::Manifest manifest, reader.ToManifest());
  return backend_->RewriteManifest(manifest);
}

}  // namespace warmstore
