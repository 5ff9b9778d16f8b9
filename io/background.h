#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/status/status.h"

namespace warmstore {

// Runs one job at a time on a thread of its own, while its owner prepares the next.
// For one owning thread at a time.
class Background {
 public:
  // Waits for the job before. If any has failed, returns that and drops `job`, which must not
  // throw.
  absl::Status Start(std::function<absl::Status()> job);

  // Returns the first failure, once no job is running.
  absl::Status Wait();

 private:
  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::function<absl::Status()> job_;
  absl::Status status_;
  std::jthread thread_;  // Last, so that it is joined first.
};

}  // namespace warmstore
