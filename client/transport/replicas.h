#pragma once

#include <atomic>
#include <deque>

#include "client/transport/channel.h"

namespace warmstore {

// The servers of one store: one, or any number in front of a bucket. Thread-safe.
class Replicas {
 public:
  // `addresses` are separated by commas.
  static absl::StatusOr<std::unique_ptr<Replicas>> Create(const std::string& addresses,
                                                          const std::string& token, const Tls& tls);

  size_t size() const { return replicas_.size(); }
  Channel& operator[](size_t index) { return *replicas_[index].channel; }

  // The order in which a call tries them. It is the same for all the ranks of a group. Other
  // calls take turns, and those that have lately failed come last.
  std::vector<size_t> OrderFor(const std::string& group);
  void NoteUnavailable(size_t index);

 private:
  using Clock = std::chrono::steady_clock;

  struct Replica {
    std::unique_ptr<Channel> channel;
    std::atomic<Clock::time_point> shunned_until;
  };

  std::deque<Replica> replicas_;
  std::atomic<size_t> turn_;
};

}  // namespace warmstore
