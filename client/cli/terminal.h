// Output for people.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "client/cpp/meter.h"

namespace warmstore {

// For example "1.5 GiB".
std::string FormatBytes(uint64_t bytes);

// Prints rows to stdout with their columns lined up.
void PrintTable(const std::vector<std::vector<std::string>>& rows);

// Turns the first SIGINT or SIGTERM into a failure, so that temporary files are removed.
void CatchStopSignals();
bool HasCaughtStopSignal();

// Draws on stderr if that is a terminal, and wipes itself at the end.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Finish(); }

  // Also stops the transfer once a stop signal has been caught.
  Progress AsProgress();
  void Finish();

 private:
  void Update(uint64_t done, uint64_t total);

  using Clock = std::chrono::steady_clock;

  std::string label_;
  bool is_visible_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_;
};

}  // namespace warmstore
