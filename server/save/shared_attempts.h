// Saves that several ranks make together, through any replicas of one bucket.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "server/save/rank_save.h"

namespace warmstore {

class RoundBoard;
class SharedRound;

// Lets the ranks of a round that are on this replica share their side of it. Thread-safe.
class SharedAttempts {
 public:
  explicit SharedAttempts(Store& store) : store_(store) {}

  std::unique_ptr<RankSave> NewPart();

 private:
  class Part;

  bool IsWatching(const RoundBoard& board);
  std::shared_ptr<SharedRound> RoundAt(const RoundBoard& board, const v1::SaveRequest& first);

  Store& store_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<SharedRound>> rounds_;
};

}  // namespace warmstore
