#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "storage/catalog.h"

namespace warmstore {

class Bucket;

int64_t NowMicros();

// Holds on to something, such as data files, for as long as it lives.
class Pin {
 public:
  explicit Pin(std::function<void()> unpin) : unpin_(std::move(unpin)) {}
  Pin(Pin&& other) noexcept : unpin_(std::exchange(other.unpin_, nullptr)) {}
  ~Pin() {
    if (unpin_) unpin_();
  }

 private:
  std::function<void()> unpin_;
};

// What a change rests on, which only another replica could have undone since it was decided.
struct Premises {
  std::string listed_id;  // This version is still there.
  std::string moved_id;   // So is this one, which a bucket removes in the same step.
  bool is_unpinned = false;
};

// Where a store's data files, manifests and policies lie, and the catalog that follows them.
// Thread-safe, but the store lets only one thread change a bundle at a time.
class Backend {
 public:
  using Proceed = absl::FunctionRef<absl::Status()>;

  // A change gives this if another replica has made it wrong. Decide again.
  static absl::Status Outrun() { return absl::AbortedError("another replica got there first"); }

  virtual ~Backend() = default;

  // Null unless other replicas may share the store.
  virtual Bucket* bucket() { return nullptr; }
  virtual const Catalog& catalog() const = 0;
  // Brings every change that any replica has acknowledged into the catalog.
  virtual absl::Status CatchUp() { return absl::OkStatus(); }
  virtual absl::Status CheckWritable() const = 0;

  virtual absl::StatusOr<std::unique_ptr<File>> OpenData(const std::string& file_id) = 0;
  virtual absl::StatusOr<std::unique_ptr<File>> CreateData(const std::string& file_id) = 0;
  // Makes a new data file and its name durable.
  virtual absl::Status FinishData(File& file) = 0;
  // To pin a version's files safely, pin them and then check that it is still listed.
  virtual Pin Keep(std::vector<std::string> file_ids) = 0;
  // The file goes after its pin, unless a version has come to use it.
  virtual Pin KeepNew(const std::string& file_id) = 0;
  // So that the next reads see what is really stored.
  virtual void ForgetCopies() {}

  // Gives the catalog a listed version's tensors, or its damage.
  virtual absl::Status Index(const v1::VersionInfo&) { return absl::OkStatus(); }
  virtual absl::StatusOr<stored::Manifest> ReadManifest(const v1::VersionInfo& version) = 0;
  // While it lives, an id that another replica publishes is not published again after a delete.
  virtual Pin PublishOnce(const std::string&) { return Pin(nullptr); }
  // In microseconds since 1970.
  virtual int64_t NextCommitTime() { return NowMicros(); }
  // Both are durable, and in the catalog, when they return.
  virtual absl::Status Publish(const stored::Manifest& manifest, const Premises& premises) = 0;
  virtual absl::Status Remove(const stored::VersionRecord& record, const Premises& premises) = 0;
  // Gives back what a removed version held. It may be slow.
  virtual absl::Status Release(const stored::VersionRecord& record) = 0;

  virtual absl::StatusOr<stored::Policy> ReadPolicy(const std::string& bundle) = 0;
  virtual absl::Status WritePolicy(const std::string& bundle, const stored::Policy& before,
                                   const stored::Policy& after) = 0;

  // Quick upkeep that must not wait for a compaction. Call it about once a second.
  virtual absl::Status Tend() { return absl::OkStatus(); }

  // See Store for these.
  virtual absl::Status Compact(Proceed proceed) = 0;
  virtual absl::StatusOr<uint64_t> Collect(Proceed proceed) = 0;
  virtual absl::StatusOr<bool> Reindex(const v1::VersionInfo& version) = 0;
  virtual absl::Status SetFilesAside(const v1::VersionInfo& version) = 0;
  virtual absl::Status RewriteManifest(const stored::Manifest& manifest) = 0;
};

}  // namespace warmstore
