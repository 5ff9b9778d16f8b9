// The LevelDB index of the manifests, which every read goes through.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "storage/data_file.h"
#include "storage/ref.h"
#include "storage/store_folder.h"
#include "store_format.pb.h"

namespace leveldb {
class DB;
class Env;
class Iterator;
class Snapshot;
class WriteBatch;
}  // namespace leveldb

namespace warmstore {

using Metadata = google::protobuf::Map<std::string, v1::Value>;

// The catalog as it stood at one moment. For one thread at a time.
class CatalogView {
 public:
  explicit CatalogView(std::shared_ptr<leveldb::DB> database);
  CatalogView(CatalogView&&) noexcept;
  ~CatalogView();

  absl::StatusOr<std::optional<stored::VersionRecord>> FindVersion(const Ref& ref);
  absl::StatusOr<std::optional<stored::VersionRecord>> FindVersionById(const std::string& id);
  // By name and then step. An empty name lists every bundle.
  absl::StatusOr<std::vector<stored::VersionRecord>> ListVersions(const std::string& name);
  absl::StatusOr<bool> IsDataFileUsed(const std::string& file_id);
  // The parts of a data file that versions use. Stops looking once they come to `enough` bytes.
  absl::StatusOr<Extents> UsedExtents(const std::string& file_id, uint64_t enough);

  absl::StatusOr<Metadata> ReadMetadata(const std::string& version_id);
  absl::StatusOr<std::optional<stored::TensorRecord>> FindTensor(const std::string& version_id,
                                                                 v1::TensorKind kind,
                                                                 const std::string& name);
  // In the order in which they were saved.
  absl::StatusOr<std::vector<stored::TensorRecord>> ListTensors(const std::string& version_id);
  // The slices that may hold any row in [begin, end), ordered by their first row.
  absl::StatusOr<std::vector<stored::Slice>> FindSlices(const std::string& version_id,
                                                        const stored::TensorRecord& tensor,
                                                        int64_t begin, int64_t end);

 private:
  friend class Catalog;

  template <typename Record>
  absl::StatusOr<std::optional<Record>> Find(const std::string& key);
  template <typename Record>
  absl::StatusOr<std::vector<Record>> Scan(const std::string& begin, const std::string& end);

  std::shared_ptr<leveldb::DB> database_;
  std::shared_ptr<const leveldb::Snapshot> snapshot_;
  std::unique_ptr<leveldb::Iterator> cursor_;
};

// Thread-safe. Each change is atomic, but none is synced: a commit is durable
// through its manifest.
class Catalog {
 public:
  static absl::StatusOr<std::unique_ptr<Catalog>> Open(const StoreFolder& folder);
  // An empty one, for when the disk has no room. Start-up will rebuild that on disk.
  static absl::StatusOr<std::unique_ptr<Catalog>> InMemory();

  CatalogView View() const;

  absl::Status Add(const stored::Manifest& manifest);
  // Lists a version without its tensors, in place of any that has its id.
  absl::Status Announce(const v1::VersionInfo& version);
  absl::Status Remove(const stored::VersionRecord& record);

 private:
  explicit Catalog(std::shared_ptr<leveldb::DB> database) : database_(std::move(database)) {}

  absl::Status AddRemoval(const stored::VersionRecord& record, leveldb::WriteBatch& batch) const;
  absl::Status Write(leveldb::WriteBatch& batch);

  std::mutex write_mutex_;
  mutable std::mutex database_mutex_;  // For replacing it, which also takes write_mutex_.
  std::shared_ptr<leveldb::DB> database_;
};

}  // namespace warmstore
