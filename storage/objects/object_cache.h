#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "storage/store_folder.h"

namespace warmstore {

// Ranges of objects that never change, in nameless scratch files. The oldest go first. It
// only ever helps: what it cannot write or read back is a miss. Thread-safe.
class ObjectCache {
 public:
  ObjectCache(const StoreFolder& folder, uint64_t limit) : folder_(folder), limit_(limit) {}

  uint64_t limit() const { return limit_; }

  // Known while any of the object is cached.
  std::optional<uint64_t> SizeOf(const std::string& name);

  // Copies the start of `out`, and returns how much. Waits if that is claimed.
  size_t Read(const std::string& name, uint64_t offset, MutableBytes out);

  // The first range within `wanted` that nobody has or is fetching. The caller must Fill it.
  std::optional<Extent> Claim(const std::string& name, uint64_t object_size, Extent wanted);
  // Without contents, it gives the claim up.
  void Fill(const std::string& name, uint64_t offset, Bytes contents);

  void Forget(const std::string& name);
  void ForgetAll();

 private:
  struct Slab {
    std::unique_ptr<File> file;
    uint64_t size = 0;
    std::vector<std::pair<std::string, uint64_t>> pieces;
  };
  struct Piece {
    uint64_t size;
    std::shared_ptr<const Slab> slab;  // Null while it is claimed.
    uint64_t position = 0;
  };
  struct Object {
    uint64_t size = 0;
    std::map<uint64_t, Piece> pieces;
  };

  Piece Write(const std::string& name, uint64_t offset, Bytes contents);
  void DropOldestSlab();

  const StoreFolder& folder_;
  const uint64_t limit_;

  std::mutex write_mutex_;  // Taken first.
  std::deque<std::shared_ptr<Slab>> slabs_;
  uint64_t used_ = 0;

  std::mutex mutex_;
  std::condition_variable filled_;
  absl::flat_hash_map<std::string, Object> objects_;
};

}  // namespace warmstore
