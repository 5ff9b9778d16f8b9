#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "server/save/draft.h"

namespace warmstore {

// One try of an attempt's ranks at saving one step. The last rank to finish
// commits. Its first failure is every rank's, and frees all that they have sent.
// Thread-safe, with one thread for each rank.
class Round {
 public:
  // Takes its settings from the first message of the first rank.
  Round(Store& store, const v1::SaveRequest& first, std::unique_ptr<VersionReader> base);

  // A rank that finds the round failed has thereby seen it.
  absl::Status Join(const v1::SaveRequest& first);
  absl::Status Take(int rank, const v1::SaveRequest& request, std::span<const Bytes> payload);
  // Makes the rank's part durable. The last rank's call also commits.
  void Finish(int rank);
  // Until the round has ended, or `proceed` fails.
  absl::StatusOr<v1::VersionInfo> Wait(Store::Proceed proceed);

  // Counts the calls that are in the round. It fails when the last one leaves it undecided.
  void Enter();
  void Leave();

  // Does nothing once the commit has begun.
  void Fail(const absl::Status& cause);

  bool Has(int rank) const;
  bool Has(int rank, const std::string& version_id) const;
  bool HasFinished(int rank) const;
  bool HasEnded() const;
  // Whether no rank is still to learn how it ended.
  bool IsSpent() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Seat {
    std::string version_id;
    bool has_finished = false;
    std::mutex draft_mutex;  // Taken before the round's mutex.
    std::unique_ptr<Draft> draft;
  };

  absl::Status CheckAgrees(const v1::SaveRequest& first) const;
  absl::Status Use(int rank, absl::FunctionRef<absl::Status(Draft&)> use);
  absl::StatusOr<v1::VersionInfo> Commit();
  void End(absl::StatusOr<v1::VersionInfo> outcome, std::unique_lock<std::mutex>& lock);
  absl::Status Lateness() const;

  Store& store_;
  const Ref ref_;
  v1::SaveRequest first_;
  const std::chrono::duration<double> timeout_;
  std::unique_ptr<VersionReader> base_;

  mutable std::mutex mutex_;
  std::condition_variable ended_;
  std::map<int, Seat> seats_;
  absl::flat_hash_set<SliceKey> slices_;
  int finished_ = 0;
  int callers_ = 0;
  Clock::time_point last_activity_ = Clock::now();
  bool is_decided_ = false;
  bool is_late_ = false;  // It failed because some ranks did not come.
  std::optional<absl::StatusOr<v1::VersionInfo>> outcome_;
};

}  // namespace warmstore
