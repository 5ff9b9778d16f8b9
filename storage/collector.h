#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "storage/backend.h"

namespace warmstore {

// Removes a data file once no version, read or upload needs it. Thread-safe.
class Collector {
 public:
  Collector(const StoreFolder& folder, const Catalog& catalog)
      : folder_(folder), catalog_(catalog) {}

  Pin Keep(std::vector<std::string> file_ids);

  // Removes these files, now or when they are unpinned, unless a version uses them.
  void Release(const std::vector<std::string>& file_ids);

  // Releases every data file. While a manifest is damaged nobody knows which
  // files it needs, so nothing is removed until a sweep finds none that is.
  absl::Status Sweep();

  // Rewrites the released files that are still in use, but of which at least
  // `dead_fraction` is not. One that is pinned waits for a later call. Calls
  // `proceed` often, and stops if that fails.
  absl::Status Compact(Backend& backend, double dead_fraction, Backend::Proceed proceed);

  bool IsPinned(const std::string& file_id);

  // Removes nothing more until the store is opened again.
  void Halt();

 private:
  struct Use {
    int pins = 0;
    bool released = false;
  };

  void Unpin(const std::vector<std::string>& file_ids);

  const StoreFolder& folder_;
  const Catalog& catalog_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, Use> uses_;
  absl::flat_hash_set<std::string> maybe_sparse_;
  bool has_damage_ = true;
  bool halted_ = false;
};

}  // namespace warmstore
