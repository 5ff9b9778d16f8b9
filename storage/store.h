#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "storage/backend.h"
#include "storage/upload.h"
#include "storage/version_reader.h"

namespace warmstore {

// What a new version is to be called.
struct VersionIdentity {
  Ref ref;  // Without a step, it takes the highest plus one.
  std::string id;
};

// Whether one is the other, or a copy that Store::Move made of it.
bool IsSameCommit(const v1::VersionInfo& a, const v1::VersionInfo& b);

// Immutable versions of named bundles, in a folder or a bucket. Thread-safe.
class Store {
 public:
  using Proceed = Backend::Proceed;

  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::string& path,
                                                     FileSystem& files = LocalFileSystem());

  Store(std::unique_ptr<StoreFolder> folder, std::unique_ptr<Backend> backend)
      : folder_(std::move(folder)), backend_(std::move(backend)) {}

  const StoreFolder& folder() const { return *folder_; }
  Backend& backend() const { return *backend_; }

  // By name and then step. An empty name lists every bundle.
  absl::StatusOr<std::vector<v1::VersionInfo>> List(const std::string& name) const;

  // With an id, returns NOT_FOUND unless `ref` still names that version.
  absl::StatusOr<VersionReader> Read(std::string_view ref, const std::string& id = "");

  // Gives the version if an earlier try committed it, and fails if the commit is
  // sure to, so that neither costs an upload.
  absl::StatusOr<std::optional<v1::VersionInfo>> Precheck(const VersionIdentity& identity) const;

  std::unique_ptr<Upload> NewUpload() { return std::make_unique<Upload>(*backend_); }

  // Publishes `manifest`, whose data files must be durable and pinned. Then
  // applies the bundle's retention.
  absl::StatusOr<v1::VersionInfo> Commit(const VersionIdentity& identity,
                                         stored::Manifest manifest);

  // With an id, removes only that version, and succeeds if it is already gone.
  absl::Status Delete(std::string_view ref, const std::string& id = "",
                      const Premises& premises = {});

  // Gives back space from data files that are at least half unused. For a
  // background thread.
  absl::Status Compact(Proceed proceed);
  // Does all that it can, and returns the bytes freed.
  absl::StatusOr<uint64_t> Collect(Proceed proceed);

  // Moves a version to another bundle, where its step must be free. After a crash
  // a folder may have it in both. It fails if another replica has deleted `listed_id`.
  absl::StatusOr<v1::VersionInfo> Move(const v1::VersionInfo& version, const std::string& bundle,
                                       const std::string& listed_id = "");

  // Gives a version that is listed as damaged another chance. Returns whether its
  // manifest can be read now.
  absl::StatusOr<bool> Reindex(const v1::VersionInfo& version);
  // Deletes a version whose manifest cannot be read, but keeps that and every data
  // file that may be its own.
  absl::Status Quarantine(const v1::VersionInfo& version);
  // Writes a version's manifest again, from the catalog.
  absl::Status RewriteManifest(const v1::VersionInfo& version);

  // The sole right to change what `key` names. Other keys are not held up.
  class Turn {
   public:
    Turn(Store& store, std::string key);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Store& store_;
    std::string key_;
  };

 private:
  absl::StatusOr<std::optional<v1::VersionInfo>> FindEarlierTry(
      const VersionIdentity& identity) const;
  absl::StatusOr<v1::VersionInfo> Publish(const VersionIdentity& identity,
                                          stored::Manifest manifest, const Premises& premises = {});

  absl::StatusOr<CatalogView> NewestView() const;
  absl::StatusOr<stored::VersionRecord> Find(CatalogView& catalog, const Ref& ref,
                                             const std::string& id) const;

  std::unique_ptr<StoreFolder> folder_;
  std::unique_ptr<Backend> backend_;

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::set<std::string> turns_;
};

}  // namespace warmstore
