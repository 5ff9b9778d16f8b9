// A commit puts the data files, then the manifest under a new id, and then an entry in the log,
// which is the commit. The catalog lists every version of the log, and gets a version's tensors
// when it is first read, so a replica starts without fetching any manifest.
#pragma once

#include <array>
#include <list>
#include <set>

#include "storage/objects/bucket_collector.h"
#include "storage/objects/downloads.h"
#include "storage/objects/object_writer.h"
#include "storage/store.h"

namespace warmstore {

struct BucketOptions {
  std::string url;
  std::chrono::duration<double> grace = std::chrono::hours(1);
  uint64_t cache_bytes = uint64_t{4} << 30;
  size_t most_transfers = 16;  // At a time, in each direction.
};

// A store in a bucket, which other replicas may change at any time.
class BucketBackend final : public Backend {
 public:
  // Opens a store whose folder only holds the catalog and the cache.
  static absl::StatusOr<std::unique_ptr<Store>> OpenStore(const std::string& path,
                                                          const BucketOptions& options);

  Bucket* bucket() override { return bucket_.get(); }
  const Catalog& catalog() const override { return *catalog_; }
  absl::Status CatchUp() override { return log_.CatchUp(); }
  absl::Status CheckWritable() const override { return absl::OkStatus(); }

  absl::StatusOr<std::unique_ptr<File>> OpenData(const std::string& file_id) override;
  absl::StatusOr<std::unique_ptr<File>> CreateData(const std::string& file_id) override;
  absl::Status FinishData(File& file) override { return file.Sync(); }
  Pin Keep(std::vector<std::string> file_ids) override;
  Pin KeepNew(const std::string& file_id) override { return Keep({file_id}); }
  void ForgetCopies() override { cache_.ForgetAll(); }

  absl::Status Index(const v1::VersionInfo& version) override;
  absl::StatusOr<stored::Manifest> ReadManifest(const v1::VersionInfo& version) override;
  Pin PublishOnce(const std::string& version_id) override;
  int64_t NextCommitTime() override;
  absl::Status Publish(const stored::Manifest& manifest, const Premises& premises) override;
  absl::Status Remove(const stored::VersionRecord& record, const Premises& premises) override;
  absl::Status Release(const stored::VersionRecord&) override { return absl::OkStatus(); }

  absl::StatusOr<stored::Policy> ReadPolicy(const std::string& bundle) override;
  absl::Status WritePolicy(const std::string& bundle, const stored::Policy& before,
                           const stored::Policy& after) override;

  absl::Status Tend() override { return collector_.Tend(); }
  absl::Status Compact(Proceed proceed) override;
  absl::StatusOr<uint64_t> Collect(Proceed proceed) override;

  absl::StatusOr<bool> Reindex(const v1::VersionInfo& version) override;
  absl::Status SetFilesAside(const v1::VersionInfo& version) override;
  absl::Status RewriteManifest(const stored::Manifest& manifest) override;

 private:
  BucketBackend(std::unique_ptr<Bucket> bucket, std::unique_ptr<Catalog> catalog,
                const StoreFolder& folder, const BucketOptions& options);

  absl::Status Follow(const stored::LogEntry& entry);
  absl::StatusOr<stored::Listing> ListingOf(const v1::VersionInfo& version);
  absl::StatusOr<stored::Manifest> ReadManifest(const stored::Listing& listing);
  absl::Status AddToCatalog(const stored::Manifest& manifest, const std::string& manifest_id);
  // As a new version if `replaced_id` is empty, or else in place of that manifest.
  absl::Status List(const stored::Manifest& manifest, const std::string& replaced_id,
                    const Premises& premises = {});
  absl::Status CompactFiles(const std::set<std::string>& file_ids, double dead_fraction,
                            Proceed proceed);

  const std::unique_ptr<Bucket> bucket_;
  const std::unique_ptr<Catalog> catalog_;
  ObjectCache cache_;
  Downloads downloads_;
  Slots upload_slots_;
  ObjectLog log_;
  BucketCollector collector_;

  // So that ranks which ask for a version together fetch its manifest once.
  std::array<std::mutex, 16> index_mutexes_;
  // All under the log's lock.
  std::set<std::string> maybe_sparse_;
  std::list<std::pair<std::string, bool>> publishing_;  // Ids, and whether the log has had them.
  int64_t last_commit_time_ = 0;
};

}  // namespace warmstore
