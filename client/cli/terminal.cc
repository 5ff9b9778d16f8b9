#include "client/cli/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

namespace warmstore {
namespace {

constexpr const char* kWipeLine = "\r\x1b[K";

std::atomic<bool> caught_stop_signal = false;

}  // namespace

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

void PrintTable(const std::vector<std::vector<std::string>>& rows) {
  // One very long cell should not widen every row.
  constexpr size_t kWidestColumn = 100;
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(row[i].size(), kWidestColumn));
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}  ", row[i], widths[i]);
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void CatchStopSignals() {
  struct sigaction action{};
  action.sa_handler = [](int) { caught_stop_signal = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool HasCaughtStopSignal() { return caught_stop_signal; }

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), is_visible_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::Finish() {
  if (std::exchange(is_visible_, false)) std::fputs(kWipeLine, stderr);
}

Progress ProgressBar::AsProgress() {
  return [this](uint64_t done, uint64_t total) {
    Update(done, total);
    return HasCaughtStopSignal() ? Cancelled("interrupted") : absl::OkStatus();
  };
}

void ProgressBar::Update(uint64_t done, uint64_t total) {
  if (!is_visible_ || total == 0 || Clock::now() < next_draw_) return;
  const Clock::time_point now = Clock::now();
  next_draw_ = now + std::chrono::milliseconds(100);
  constexpr int kWidth = 24;
  const double fraction = static_cast<double>(done) / static_cast<double>(total);
  const double rate =
      static_cast<double>(done) / std::chrono::duration<double>(now - start_).count();
  fmt::print(stderr, "{}{} [{:<{}}] {:3.0f}% of {}, {}/s", kWipeLine, label_,
             std::string(static_cast<size_t>(fraction * kWidth), '#'), kWidth, 100 * fraction,
             FormatBytes(total), FormatBytes(static_cast<uint64_t>(rate)));
}

}  // namespace warmstore
