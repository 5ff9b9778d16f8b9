// Figures for Prometheus. No label holds text of a user's.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "tensor/memory_budget.h"

namespace warmstore {

// Thread-safe.
struct MethodMetrics {
  static constexpr std::array kLatencyBounds = {0.001, 0.005, 0.025, 0.1,  0.5,
                                                2.5,   10.0,  60.0,  300.0};

  void CountEnd(absl::StatusCode code, std::chrono::duration<double> taken);

  std::atomic<uint64_t> running = 0;
  std::atomic<uint64_t> bytes_received = 0;
  std::atomic<uint64_t> bytes_sent = 0;
  std::atomic<double> working_seconds = 0;  // Not those spent waiting for the client.
  std::atomic<double> seconds = 0;
  std::array<std::atomic<uint64_t>, 17> ends_by_code{};
  std::array<std::atomic<uint64_t>, kLatencyBounds.size() + 1> ends_by_latency{};
};

class Metrics {
 public:
  Metrics(std::filesystem::path store, MemoryBudget& memory);
  ~Metrics();

  // Before Serve only.
  MethodMetrics& Of(const std::string& method) { return methods_[method]; }

  // Answers GET /metrics at HOST:PORT until it is destroyed. Gives the address, with its port.
  absl::StatusOr<std::string> Serve(const std::string& address);

 private:
  struct Endpoint;

  std::string Exposition() const;

  std::filesystem::path store_;
  MemoryBudget& memory_;
  std::map<std::string, MethodMetrics> methods_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace warmstore
