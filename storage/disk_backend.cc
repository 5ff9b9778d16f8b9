#include "storage/disk_backend.h"

#include <spdlog/spdlog.h>

#include "proto/conversions.h"
#include "storage/compaction.h"
#include "storage/manifest.h"
#include "storage/recovery.h"
#include "storage/sealed_record.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<std::unique_ptr<DiskBackend>> DiskBackend::Open(const StoreFolder& folder) {
  WS_ASSIGN_OR_RETURN(auto catalog, RecoverCatalog(folder));
  std::unique_ptr<DiskBackend> backend(new DiskBackend(folder, std::move(catalog)));
  WS_RETURN_IF_ERROR(backend->collector_.Sweep());
  return backend;
}

absl::StatusOr<std::unique_ptr<File>> DiskBackend::OpenData(const std::string& file_id) {
  return folder_.files().Open(folder_.DataFilePath(file_id));
}

absl::StatusOr<std::unique_ptr<File>> DiskBackend::CreateData(const std::string& file_id) {
  return folder_.files().Create(folder_.DataFilePath(file_id));
}

absl::Status DiskBackend::FinishData(File& file) {
  WS_RETURN_IF_ERROR(file.Sync());
  return folder_.files().SyncFolder(folder_.DataFolder());
}

Pin DiskBackend::Keep(std::vector<std::string> file_ids) {
  return collector_.Keep(std::move(file_ids));
}

Pin DiskBackend::KeepNew(const std::string& file_id) {
  Pin pin = collector_.Keep({file_id});
  collector_.Release({file_id});
  return pin;
}

absl::StatusOr<stored::Manifest> DiskBackend::ReadManifest(const v1::VersionInfo& version) {
  return warmstore::ReadManifest(folder_, version);
}

absl::Status DiskBackend::Publish(const stored::Manifest& manifest, const Premises&) {
  absl::Status status = PublishManifest(folder_, manifest);
  if (status.ok()) status = catalog_->Add(manifest);
  if (status.ok() || RemoveManifest(folder_, manifest.version()).ok()) return status;
  return RefuseChangesUntilRestart(status);
}

absl::Status DiskBackend::Remove(const stored::VersionRecord& record, const Premises&) {
  absl::Status status = RemoveManifest(folder_, record.version());
  if (status.ok()) status = catalog_->Remove(record);
  return status.ok() ? status : RefuseChangesUntilRestart(status);
}

absl::Status DiskBackend::Release(const stored::VersionRecord& record) {
  if (!record.version().damage().empty()) return collector_.Sweep();
  collector_.Release({record.file_ids().begin(), record.file_ids().end()});
  return absl::OkStatus();
}

absl::StatusOr<stored::Policy> DiskBackend::ReadPolicy(const std::string& bundle) {
  const std::string path = folder_.PolicyPath(bundle);
  stored::Policy policy;
  const auto file = folder_.files().Open(path);
  if (absl::IsNotFound(file.status())) return policy;
  WS_RETURN_IF_ERROR(file.status());
  WS_RETURN_IF_ERROR(
      Annotate(Unseal(kPolicyMagic, **file, policy).status(),
               fmt::format("remove {} and set the retention and pins again", Quoted(path))));
  return policy;
}

absl::Status DiskBackend::WritePolicy(const std::string& bundle, const stored::Policy&,
                                      const stored::Policy& after) {
  const auto write = [&](File& file) { return file.Append(AsBytes(Seal(kPolicyMagic, after))); };
  WS_RETURN_IF_ERROR(
      folder_.WriteWhole(folder_.PolicyPath(bundle), StoreFolder::IfExists::kReplace, write));
  return folder_.files().SyncFolder(folder_.PolicyFolder());
}

absl::Status DiskBackend::Compact(Proceed proceed) {
  return collector_.Compact(*this, kOftenDeadFraction, proceed);
}

absl::StatusOr<uint64_t> DiskBackend::CountDataBytes() const {
  WS_ASSIGN_OR_RETURN(const auto names, folder_.files().List(folder_.DataFolder()));
  uint64_t total = 0;
  for (const std::string& name : names) {
    const auto file = folder_.files().Open(folder_.DataFolder() + "/" + name);
    if (file.ok()) total += (*file)->Size().value_or(0);
  }
  return total;
}

absl::StatusOr<uint64_t> DiskBackend::Collect(Proceed proceed) {
  WS_ASSIGN_OR_RETURN(const uint64_t before, CountDataBytes());
  WS_RETURN_IF_ERROR(collector_.Sweep());
  WS_RETURN_IF_ERROR(collector_.Compact(*this, kLeastDeadFraction, proceed));
  WS_ASSIGN_OR_RETURN(const uint64_t after, CountDataBytes());
  return before - std::min(before, after);
}

absl::StatusOr<bool> DiskBackend::Reindex(const v1::VersionInfo& version) {
  const absl::StatusOr<stored::Manifest> manifest = ReadManifest(version);
  if (!manifest.ok()) return false;
  WS_RETURN_IF_ERROR(catalog_->Add(*manifest));
  WS_RETURN_IF_ERROR(collector_.Sweep());
  return true;
}

absl::Status DiskBackend::SetFilesAside(const v1::VersionInfo& version) {
  FileSystem& files = folder_.files();
  const std::string damaged = folder_.DamagedFolder();
  WS_RETURN_IF_ERROR(files.CreateFolder(damaged));
  WS_RETURN_IF_ERROR(files.SyncFolder(damaged + "/.."));
  const auto set_aside = [&](const std::string& path) {
    const absl::Status status = files.Rename(path, damaged + path.substr(path.rfind('/')));
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  };
  WS_ASSIGN_OR_RETURN(const auto names, files.List(folder_.DataFolder()));
  for (const std::string& name : names) {
    const std::optional<std::string> id = StoreFolder::ParseDataFileName(name);
    // In this order, because an upload is pinned until it is listed.
    if (!id || collector_.IsPinned(*id)) continue;
    WS_ASSIGN_OR_RETURN(const bool is_used, catalog_->View().IsDataFileUsed(*id));
    if (!is_used) WS_RETURN_IF_ERROR(set_aside(folder_.DataFilePath(*id)));
  }
  WS_RETURN_IF_ERROR(files.SyncFolder(damaged));
  return set_aside(folder_.ManifestPath(version));
}

absl::Status DiskBackend::RewriteManifest(const stored::Manifest& manifest) {
  return PublishManifest(folder_, manifest, StoreFolder::IfExists::kReplace);
}

absl::Status DiskBackend::RefuseChangesUntilRestart(const absl::Status& cause) {
  spdlog::error("the store is now read-only: {}", MessageOf(cause));
  collector_.Halt();
  const std::lock_guard lock(mutex_);
  fault_ = cause;
  return cause;
}

absl::Status DiskBackend::CheckWritable() const {
  const std::lock_guard lock(mutex_);
  if (fault_.ok()) return fault_;
  return FailedPrecondition("the store is read-only until the server restarts, because: {}",
                            MessageOf(fault_));
}

}  // namespace warmstore
