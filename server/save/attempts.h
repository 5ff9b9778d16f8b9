// Saves that several ranks make together, through one server.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "server/save/rank_save.h"
#include "server/save/round.h"

namespace warmstore {

// Seats each rank in a round. Ranks share one only if they have the same bundle,
// step and attempt, and a rank's second try never meets another's first. Thread-safe.
class Attempts {
 public:
  class Part final : public RankSave {
   public:
    explicit Part(Attempts& attempts) : attempts_(attempts) {}
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    ~Part() override;

    absl::Status Take(const v1::SaveRequest& request, std::span<const Bytes> payload) override;
    absl::StatusOr<v1::VersionInfo> Commit(Store::Proceed proceed) override;

   private:
    absl::Status Join(const v1::SaveRequest& first);
    absl::Status Rejoin(const v1::SaveRequest& first);

    Attempts& attempts_;
    int rank_ = 0;
    bool only_asks_ = false;
    bool is_seated_ = false;
    std::shared_ptr<Round> round_;
    std::optional<v1::VersionInfo> saved_;
  };

  explicit Attempts(Store& store) : store_(store) {}

 private:
  using Key = std::tuple<std::string, int64_t, std::string>;

  // Forgets spent rounds, and gives those of the request's attempt, oldest first.
  std::deque<std::shared_ptr<Round>>& RoundsFor(const v1::SaveRequest& first);

  Store& store_;
  std::mutex mutex_;
  std::map<Key, std::deque<std::shared_ptr<Round>>> rounds_;
};

}  // namespace warmstore
