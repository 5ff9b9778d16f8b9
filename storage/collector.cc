#include "storage/collector.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "storage/compaction.h"
#include "tensor/errors.h"

namespace warmstore {

Pin Collector::Keep(std::vector<std::string> file_ids) {
  const std::lock_guard lock(mutex_);
  for (const std::string& id : file_ids) ++uses_[id].pins;
  return Pin([this, file_ids = std::move(file_ids)] { Unpin(file_ids); });
}

void Collector::Unpin(const std::vector<std::string>& file_ids) {
  std::vector<std::string> released;
  {
    const std::lock_guard lock(mutex_);
    for (const std::string& id : file_ids) {
      const auto use = uses_.find(id);
      if (--use->second.pins > 0) continue;
      if (use->second.released) released.push_back(id);
      uses_.erase(use);
    }
  }
  if (!released.empty()) Release(released);
}

void Collector::Release(const std::vector<std::string>& file_ids) {
  std::vector<std::string> garbage;
  {
    const std::lock_guard lock(mutex_);
    if (has_damage_ || halted_) return;
    CatalogView catalog = catalog_.View();
    for (const std::string& id : file_ids) {
      if (const auto use = uses_.find(id); use != uses_.end()) {
        use->second.released = true;
      } else if (!catalog.IsDataFileUsed(id).value_or(true)) {
        garbage.push_back(id);
        maybe_sparse_.erase(id);
      } else {
        maybe_sparse_.insert(id);
      }
    }
  }
  // Nothing leads to these files any more, so the slow part needs no lock.
  for (const std::string& id : garbage) {
    const absl::Status status = folder_.files().Remove(folder_.DataFilePath(id));
    if (!status.ok() && !absl::IsNotFound(status)) spdlog::warn("{}", MessageOf(status));
  }
}

absl::Status Collector::Sweep() {
  WS_ASSIGN_OR_RETURN(const auto records, catalog_.View().ListVersions(""));
  {
    const std::lock_guard lock(mutex_);
    has_damage_ = std::ranges::any_of(
        records, [](const auto& record) { return !record.version().damage().empty(); });
  }
  WS_ASSIGN_OR_RETURN(const auto names, folder_.files().List(folder_.DataFolder()));
  std::vector<std::string> file_ids;
  for (const std::string& name : names) {
    if (auto id = StoreFolder::ParseDataFileName(name)) file_ids.push_back(*std::move(id));
  }
  Release(file_ids);
  return absl::OkStatus();
}

absl::Status Collector::Compact(Backend& backend, double dead_fraction, Backend::Proceed proceed) {
  // Readers that have the file open are not affected, and a crash leaves one file or the other.
  const auto rewrite = [&](const std::string& id, CatalogView& catalog) -> absl::Status {
    WS_ASSIGN_OR_RETURN(const auto old_file, DataFile::Open(backend, id));
    WS_ASSIGN_OR_RETURN(const Extents kept, FindExtentsToKeep(*old_file, catalog, dead_fraction));
    if (kept.empty()) return absl::OkStatus();
    return folder_.WriteWhole(
        folder_.DataFilePath(id), StoreFolder::IfExists::kReplace,
        [&](File& new_file) { return CopyExtents(*old_file, kept, id, new_file, proceed); });
  };
  std::unique_lock lock(mutex_);
  const std::vector<std::string> candidates(maybe_sparse_.begin(), maybe_sparse_.end());
  lock.unlock();
  absl::Status first_error;
  for (const std::string& id : candidates) {
    WS_RETURN_IF_ERROR(proceed());
    lock.lock();
    // Whoever pins the file from now on needs only what listed versions use, but
    // an earlier pin may be for a version that is gone.
    if (has_damage_ || halted_ || uses_.contains(id) || maybe_sparse_.erase(id) == 0) {
      lock.unlock();
      continue;
    }
    ++uses_[id].pins;
    const Pin pin([&] { Unpin({id}); });
    CatalogView catalog = catalog_.View();
    lock.unlock();
    first_error.Update(rewrite(id, catalog));
  }
  return first_error;
}

bool Collector::IsPinned(const std::string& file_id) {
  const std::lock_guard lock(mutex_);
  return uses_.contains(file_id);
}

void Collector::Halt() {
  const std::lock_guard lock(mutex_);
  halted_ = true;
}

}  // namespace warmstore
