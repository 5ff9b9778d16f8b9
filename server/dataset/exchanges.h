#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "warmstore_dataset.pb.h"

namespace warmstore {

// all_reduce and all_gather. Every rank gets the same result, or the same error. Thread-safe.
class Exchanges {
 public:
  // Rounds that are over make way for new ones once all hold `max_bytes`.
  explicit Exchanges(size_t max_bytes) : max_bytes_(max_bytes) {}

  absl::StatusOr<v1::ExchangeResponse> Exchange(const v1::ExchangeRequest& request,
                                                absl::FunctionRef<absl::Status()> proceed);

  // Call it now and then.
  void Expire();

 private:
  using Clock = std::chrono::steady_clock;
  using Key = std::tuple<std::string, uint64_t, uint64_t>;

  // It is kept once it is over, for ranks that come late or ask again.
  struct Round {
    size_t CountBytes() const;
    void Add(const v1::ExchangeRequest& request);
    void End(absl::StatusOr<v1::ExchangeResponse> result);

    std::map<int, v1::ExchangeRequest> parts;
    std::optional<absl::StatusOr<v1::ExchangeResponse>> outcome;
    std::condition_variable ended;
    Clock::time_point last_used;
  };

  absl::Status MakeRoom(size_t bytes);

  const size_t max_bytes_;
  std::mutex mutex_;
  size_t bytes_ = 0;  // At least what the rounds hold.
  std::map<Key, std::shared_ptr<Round>> rounds_;
};

}  // namespace warmstore
