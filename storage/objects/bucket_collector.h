#pragma once

#include <chrono>
#include <mutex>

#include "storage/backend.h"
#include "storage/objects/object_log.h"

namespace warmstore {

// Deletes the objects that nothing has needed for a grace period. A replica that still reads
// or writes an unused one renews its hold in the log. Thread-safe.
class BucketCollector {
 public:
  BucketCollector(Bucket& bucket, ObjectLog& log, std::chrono::microseconds grace)
      : bucket_(bucket), log_(log), grace_(grace) {}

  // Until when an object stays that falls out of use now.
  int64_t HeldUntil() const { return NowMicros() + grace_.count(); }

  Pin Keep(std::vector<std::string> keys);
  // For the log's follower.
  void NoteCondemned(const stored::LogEntry& entry);
  // Whether an object has been condemned at any time while it was pinned.
  bool IsLost(const std::string& key);

  // Does what is due. Call it about once a second, from one thread.
  absl::Status Tend();
  // Does all that the grace period allows, and returns the bytes freed.
  absl::StatusOr<uint64_t> Collect();

 private:
  using Clock = std::chrono::steady_clock;
  struct Use {
    int pins = 0;
    bool is_lost = false;
  };

  absl::StatusOr<std::map<std::string, uint64_t>> ListObjects();
  absl::Status HoldStrays(const std::map<std::string, uint64_t>& objects);
  absl::Status RenewHolds();
  absl::StatusOr<std::vector<std::string>> DeleteExpired();
  absl::Status DeleteOldRounds();

  Bucket& bucket_;
  ObjectLog& log_;
  const std::chrono::microseconds grace_;
  Clock::time_point next_tending_;
  Clock::time_point next_sweep_;

  std::mutex mutex_;  // Taken after the log's.
  absl::flat_hash_map<std::string, Use> uses_;
};

// Where the ranks of a save meet, in one folder for each attempt and step.
inline constexpr const char* kRoundPrefix = "rounds/";

}  // namespace warmstore
