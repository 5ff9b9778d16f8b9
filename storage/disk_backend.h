// A commit takes these steps, each durable before the next:
//   1. the data files and their names (FinishData),
//   2. the manifest's contents, under a scratch name,
//   3. the manifest's real name, which is the commit.
// Then the catalog indexes it. A delete removes the manifest first, and the data
// files last. After a crash at any point, start-up follows the manifests.
#pragma once

#include "storage/collector.h"

namespace warmstore {

// A store in one server's own folder, which must outlive it.
class DiskBackend final : public Backend {
 public:
  static absl::StatusOr<std::unique_ptr<DiskBackend>> Open(const StoreFolder& folder);

  const Catalog& catalog() const override { return *catalog_; }
  absl::Status CheckWritable() const override;

  absl::StatusOr<std::unique_ptr<File>> OpenData(const std::string& file_id) override;
  absl::StatusOr<std::unique_ptr<File>> CreateData(const std::string& file_id) override;
  absl::Status FinishData(File& file) override;
  Pin Keep(std::vector<std::string> file_ids) override;
  Pin KeepNew(const std::string& file_id) override;

  absl::StatusOr<stored::Manifest> ReadManifest(const v1::VersionInfo& version) override;
  absl::Status Publish(const stored::Manifest& manifest, const Premises& premises) override;
  absl::Status Remove(const stored::VersionRecord& record, const Premises& premises) override;
  absl::Status Release(const stored::VersionRecord& record) override;

  absl::StatusOr<stored::Policy> ReadPolicy(const std::string& bundle) override;
  absl::Status WritePolicy(const std::string& bundle, const stored::Policy& before,
                           const stored::Policy& after) override;

  absl::Status Compact(Proceed proceed) override;
  absl::StatusOr<uint64_t> Collect(Proceed proceed) override;
  absl::StatusOr<bool> Reindex(const v1::VersionInfo& version) override;
  absl::Status SetFilesAside(const v1::VersionInfo& version) override;
  absl::Status RewriteManifest(const stored::Manifest& manifest) override;

 private:
  DiskBackend(const StoreFolder& folder, std::unique_ptr<Catalog> catalog)
      : folder_(folder), catalog_(std::move(catalog)), collector_(folder_, *catalog_) {}

  // For when the manifests and the catalog may disagree: only start-up can tell.
  absl::Status RefuseChangesUntilRestart(const absl::Status& cause);
  absl::StatusOr<uint64_t> CountDataBytes() const;

  const StoreFolder& folder_;
  const std::unique_ptr<Catalog> catalog_;
  Collector collector_;

  mutable std::mutex mutex_;
  absl::Status fault_;
};

}  // namespace warmstore
