#include "storage/collector.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "tensor/errors.h"

namespace warmstore {

Collector::Pin Collector::Keep(std::vector<std::string> file_ids) {
  const std::lock_guard lock(mutex_);
  for (const std::string& id : file_ids) ++uses_[id].pins;
  return {*this, std::move(file_ids)};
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

void Collector::Halt() {
  const std::lock_guard lock(mutex_);
  halted_ = true;
}

}  // namespace warmstore
