// The one order of all changes to a store in a bucket. Each is a conditional put of the next
// number, decided on the entries before it. No entry is ever deleted, or a replica that had
// slept could take its number again.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "storage/objects/bucket.h"
#include "storage/objects/log_state.h"

namespace warmstore {

// Thread-safe.
class ObjectLog {
 public:
  // `follow` sees each entry just before the state does, under the same lock.
  ObjectLog(Bucket& bucket, std::function<absl::Status(const stored::LogEntry&)> follow)
      : bucket_(bucket), follow_(std::move(follow)) {}

  // Makes a store of an empty prefix. Refuses one that holds anything else, a log with a gap,
  // and a service that does not honour conditional puts.
  absl::Status Open();

  // Applies every entry that was written before this call.
  absl::Status CatchUp();

  // Has `decide` fill in an entry, again whenever another replica gets there first. Leaving it
  // empty appends nothing. After UNAVAILABLE the entry may or may not come to be there.
  absl::Status Append(absl::FunctionRef<absl::Status(const LogState&, stored::LogEntry&)> decide);

  // Runs `look(state)`, during which no entry is applied.
  template <typename Look>
  auto WithState(const Look& look) {
    const std::lock_guard lock(state_mutex_);
    return look(std::as_const(state_));
  }

  // Writes one if this replica's entry was the hundredth since the last.
  absl::Status CheckpointIfDue();

 private:
  absl::Status CreateIfEmpty();
  absl::Status LoadCheckpoint();
  absl::Status ReadToEnd();
  absl::Status Apply(const stored::LogEntry& entry);
  absl::Status ApplyNext(const std::string& record);

  Bucket& bucket_;
  const std::function<absl::Status(const stored::LogEntry&)> follow_;

  std::mutex turn_mutex_;  // For talking to the log. Taken first.
  std::atomic<uint64_t> catch_ups_begun_ = 0;
  absl::Status last_catch_up_;
  std::atomic<bool> is_checkpoint_due_ = false;

  std::mutex state_mutex_;
  LogState state_;
  uint64_t num_entries_ = 0;
};

}  // namespace warmstore
