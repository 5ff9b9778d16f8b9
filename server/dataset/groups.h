#pragma once

#include <functional>
#include <list>
#include <map>

#include "server/dataset/feed.h"

namespace warmstore {

// Returns INVALID_ARGUMENT unless it names a group and one of its ranks.
absl::Status CheckMember(const v1::Member& member);
// How many seconds it waits for another rank.
double PatienceOf(const v1::Member& member);

// The running iterators: it finds each group's feed, and ends calls that nobody reads. Thread-safe.
class Groups {
  using Clock = std::chrono::steady_clock;
  using Key = std::pair<std::string, uint64_t>;

 public:
  // One call's use of a feed.
  class Use {
   public:
    Use(Groups& groups, std::function<void()> cancel);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

    // The group's feed, which must be for the dealer's deal. An empty group is nobody else's.
    absl::StatusOr<Feed*> Enter(const v1::Member& member, const Dealer& dealer);
    // While the call waits for its client, it may be cancelled.
    void SetWaiting(bool is_waiting) {
      waiting_since_ = is_waiting ? Clock::now() : Clock::time_point::max();
    }

   private:
    friend class Groups;

    Groups& groups_;
    std::function<void()> cancel_;
    std::list<Use*>::iterator place_;
    std::atomic<Clock::time_point> waiting_since_ = Clock::time_point::max();
    std::optional<Key> key_;
    std::shared_ptr<Feed> feed_;
  };

  Groups(size_t window_bytes, double idle_seconds, bool has_replicas)
      : window_bytes_(window_bytes), idle_seconds_(idle_seconds), has_replicas_(has_replicas) {}

  // Call it about once a second.
  void Expire();

 private:
  struct Group {
    std::shared_ptr<Feed> feed;
    int uses = 0;
    Clock::time_point unused_since;
  };

  const size_t window_bytes_;
  const double idle_seconds_;
  const bool has_replicas_;

  std::mutex mutex_;
  std::map<Key, Group> groups_;
  std::list<Use*> uses_;
};

}  // namespace warmstore
