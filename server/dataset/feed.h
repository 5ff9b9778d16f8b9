#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/dataset/dealer.h"

namespace warmstore {

// Computes a deal's steps once for all its ranks, a little ahead of the fastest, and
// keeps them for the slowest. It is only a cache: what a rank gets follows from
// the deal and the rank's count alone, so the server may lose it at any time.
// Thread-safe.
class Feed {
 public:
  using Proceed = absl::FunctionRef<absl::Status()>;

  struct Seat {
    uint32_t rank;
    uint64_t ticket;  // Tells a rank's call from the one that it has replaced.
  };
  struct Portion {
    std::vector<std::shared_ptr<const Step>> steps;
    bool is_last = false;
  };

  // The fastest rank may lead by `window_bytes`. Among replicas, a rank that has not come by
  // then may be on another one, and is no longer waited for.
  Feed(stored::Deal deal, size_t window_bytes, bool has_replicas);
  ~Feed();

  const stored::Deal& deal() const { return deal_; }

  // The rank goes on after `steps`. Its `dealer` takes over if no other can get there.
  absl::StatusOr<Seat> Join(uint32_t rank, uint64_t steps, std::unique_ptr<Dealer> dealer,
                            bool reconnects);
  // Returns once the pipeline is open and restored.
  absl::Status AwaitStart(Proceed proceed);
  // The others no longer wait for it.
  void Leave(Seat seat);

  // Waits for at least one step, or the end. Fails after `patience` seconds of waiting for another
  // rank.
  absl::StatusOr<Portion> Take(Seat seat, double patience, Proceed proceed);

  void ReportTimes(v1::IterateResponse& response);
  bool IsAwaitingRanks();

 private:
  enum class Presence : uint8_t { kAwaited, kPresent, kGone };
  struct Reader {
    Presence presence = Presence::kAwaited;
    uint64_t next = UINT64_MAX;
    uint64_t ticket = 0;
  };
  struct Production;

  void Produce(Production& production);
  bool HasRoom();
  void FollowReaders();
  absl::Status AwaitStep(std::unique_lock<std::mutex>& lock, Seat seat, double patience,
                         Proceed proceed);

  const stored::Deal deal_;
  const size_t window_bytes_;
  const bool has_replicas_;
  const size_t portion_bytes_;

  std::mutex mutex_;
  std::condition_variable steps_changed_;
  std::condition_variable readers_changed_;
  std::vector<Reader> readers_;
  uint64_t slowest_ = 0;
  uint64_t fastest_ = 0;
  bool is_starved_ = false;
  std::unique_ptr<Production> production_;
};

}  // namespace warmstore
