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
  absl::StatusOr<v1::ExchangeResponse> Exchange(const v1::ExchangeRequest& request,
                                                absl::FunctionRef<absl::Status()> proceed);

  // Call it now and then.
  void Expire();

 private:
  using Clock = std::chrono::steady_clock;
  using Key = std::tuple<std::string, uint64_t, uint64_t>;

  // It is kept once it is over, for ranks that come late or ask again.
  struct Round {
    void Add(const v1::ExchangeRequest& request);
    void End(absl::StatusOr<v1::ExchangeResponse> result);

    std::map<int, v1::ExchangeRequest> parts;
    std::optional<absl::StatusOr<v1::ExchangeResponse>> outcome;
    std::condition_variable ended;
    Clock::time_point last_used;
  };

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Round>> rounds_;
};

}  // namespace warmstore
