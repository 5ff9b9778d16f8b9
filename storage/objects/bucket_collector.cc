#include "storage/objects/bucket_collector.h"

#include <algorithm>

#include "tensor/errors.h"

namespace warmstore {
namespace {

using namespace std::chrono_literals;

// So that deleting never holds up the renewal of holds for long.
constexpr int kMostDeletedAtOnce = 10'000;
constexpr std::chrono::microseconds kLifeOfRounds = 24h;

bool IsNamedByAnId(std::string_view key) {
  return StoreFolder::ParseDataFileName(key.substr(key.find('/') + 1)).has_value();
}

}  // namespace

Pin BucketCollector::Keep(std::vector<std::string> keys) {
  log_.WithState([&](const LogState& state) {
    const std::lock_guard lock(mutex_);
    for (const std::string& key : keys) {
      Use& use = uses_[key];
      ++use.pins;
      use.is_lost |= state.condemned().contains(key);
    }
  });
  return Pin([this, keys = std::move(keys)] {
    const std::lock_guard lock(mutex_);
    for (const std::string& key : keys) {
      if (--uses_[key].pins == 0) uses_.erase(key);
    }
  });
}

void BucketCollector::NoteCondemned(const stored::LogEntry& entry) {
  const std::lock_guard lock(mutex_);
  for (const std::string& key : entry.condemn()) {
    if (const auto use = uses_.find(key); use != uses_.end()) use->second.is_lost = true;
  }
}

bool BucketCollector::IsLost(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return uses_.at(key).is_lost;
}

absl::Status BucketCollector::Tend() {
  absl::Status status;
  if (Clock::now() >= next_tending_) {
    WS_RETURN_IF_ERROR(log_.CatchUp());
    WS_RETURN_IF_ERROR(RenewHolds());
    next_tending_ = Clock::now() + std::min<Clock::duration>(grace_ / 16, 1min);
    const bool sweeps = Clock::now() >= next_sweep_;
    if (sweeps) next_sweep_ = Clock::now() + grace_;
    status = sweeps ? Collect().status() : DeleteExpired().status();
  }
  status.Update(log_.CheckpointIfDue());
  return status;
}

absl::StatusOr<uint64_t> BucketCollector::Collect() {
  WS_ASSIGN_OR_RETURN(auto sizes, ListObjects());
  WS_RETURN_IF_ERROR(log_.CatchUp());
  WS_RETURN_IF_ERROR(HoldStrays(sizes));
  WS_ASSIGN_OR_RETURN(const std::vector<std::string> deleted, DeleteExpired());
  WS_RETURN_IF_ERROR(DeleteOldRounds());
  uint64_t freed = 0;
  for (const std::string& key : deleted) freed += sizes[key];
  return freed;
}

absl::StatusOr<std::map<std::string, uint64_t>> BucketCollector::ListObjects() {
  std::map<std::string, uint64_t> sizes;
  WS_ASSIGN_OR_RETURN(const std::vector<OpenUpload> uploads, bucket_.ListUploads(kDataPrefix));
  for (const OpenUpload& upload : uploads) sizes[upload.key] = 0;
  for (const char* prefix : {kDataPrefix, kManifestPrefix}) {
    WS_RETURN_IF_ERROR(bucket_.List(prefix, "", [&](const ObjectInfo& object) {
      sizes[object.key] = object.size;
      return true;
    }));
  }
  return sizes;
}

// They are of saves that have failed, or are still running.
absl::Status BucketCollector::HoldStrays(const std::map<std::string, uint64_t>& objects) {
  return log_.Append([&](const LogState& state, stored::LogEntry& entry) {
    for (const auto& [key, size] : objects) {
      if (IsNamedByAnId(key) && !state.IsKnown(key)) entry.add_hold(key);
    }
    if (!entry.hold().empty()) entry.set_held_until(HeldUntil());
    return absl::OkStatus();
  });
}

absl::Status BucketCollector::RenewHolds() {
  return log_.Append([&](const LogState& state, stored::LogEntry& entry) {
    const std::lock_guard lock(mutex_);
    const int64_t too_soon = HeldUntil() - grace_.count() / 4;
    for (const auto& [key, until] : state.unused()) {
      if (until < too_soon && uses_.contains(key)) entry.add_hold(key);
    }
    if (!entry.hold().empty()) entry.set_held_until(HeldUntil());
    return absl::OkStatus();
  });
}

// Also finishes what another replica began.
absl::StatusOr<std::vector<std::string>> BucketCollector::DeleteExpired() {
  WS_RETURN_IF_ERROR(log_.Append([&](const LogState& state, stored::LogEntry& entry) {
    const std::lock_guard lock(mutex_);
    const int64_t now = NowMicros();
    for (const auto& [key, until] : state.unused()) {
      if (until < now && !uses_.contains(key) && entry.condemn_size() < kMostDeletedAtOnce)
        entry.add_condemn(key);
    }
    return absl::OkStatus();
  }));
  std::vector<std::string> keys = log_.WithState([](const LogState& state) {
    return std::vector(state.condemned().begin(), state.condemned().end());
  });
  if (keys.empty()) return keys;
  WS_ASSIGN_OR_RETURN(const std::vector<OpenUpload> uploads, bucket_.ListUploads(kDataPrefix));
  for (const OpenUpload& upload : uploads) {
    if (std::ranges::binary_search(keys, upload.key))
      WS_RETURN_IF_ERROR(bucket_.AbortUpload(upload));
  }
  WS_RETURN_IF_ERROR(InParallel(keys.size(), [&](size_t i) { return bucket_.Delete(keys[i]); }));
  WS_RETURN_IF_ERROR(log_.Append([&](const LogState& state, stored::LogEntry& entry) {
    for (const std::string& key : keys) {
      if (state.condemned().contains(key)) entry.add_forget(key);
    }
    return absl::OkStatus();
  }));
  return keys;
}

// An attempt's tries go together, because a rank takes the first in which it has no seat.
absl::Status BucketCollector::DeleteOldRounds() {
  const int64_t cutoff = NowMicros() - std::max(kLifeOfRounds, grace_).count();
  const auto folder_of = [](const std::string& key) { return key.substr(0, key.rfind('/')); };
  std::vector<std::string> old;
  std::set<std::string> recent;
  WS_RETURN_IF_ERROR(bucket_.List(kRoundPrefix, "", [&](const ObjectInfo& object) {
    if (object.modified_micros < cutoff) {
      old.push_back(object.key);
    } else {
      recent.insert(folder_of(object.key));
    }
    return true;
  }));
  std::erase_if(old, [&](const std::string& key) { return recent.contains(folder_of(key)); });
  return InParallel(std::min<size_t>(old.size(), 10 * kMostDeletedAtOnce),
                    [&](size_t i) { return bucket_.Delete(old[i]); });
}

}  // namespace warmstore
