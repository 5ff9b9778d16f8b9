#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "absl/container/flat_hash_set.h"
#include "server/save/draft.h"
#include "server/save/round_board.h"

namespace warmstore {

// One replica's side of a round whose ranks may be on any replica. A thread watches the board
// for all of this replica's ranks, and commits if it is the first to see every part there.
// Thread-safe.
class SharedRound {
 public:
  // Takes its settings from the first request of this replica's first rank.
  SharedRound(Store& store, RoundBoard board, const v1::SaveRequest& first);

  const RoundBoard& board() const { return board_; }

  // Checks the rank against the others, and holds on to its base.
  absl::Status Join(const v1::SaveRequest& first);
  // Whether no other rank on this replica has sent the slice.
  bool IsFirst(const SliceKey& key);
  // Returns the round's failure, if it has one.
  absl::Status NoteActivity();
  // Posts a closed draft, whose data is durable. Its files stay for as long as the round.
  absl::Status Finish(const v1::SaveRequest& first, std::unique_ptr<Draft> draft);
  // For a rank that had finished on another replica: holds on to its data and its base.
  absl::Status Adopt(int rank);
  // Does nothing once the commit has begun.
  void Fail(const absl::Status& cause, bool is_late = false);

  bool HasEnded();
  // Its watcher has then ended, without learning the outcome.
  bool HasLostTheBucket();

  // Until the round has ended, or `proceed` fails.
  absl::StatusOr<v1::VersionInfo> Wait(Store::Proceed proceed);

 private:
  using Clock = std::chrono::steady_clock;

  void Watch(const std::stop_token& stop);
  absl::Status LookAndAct();
  absl::Status CommitUnlessAnotherDoes();
  absl::StatusOr<v1::VersionInfo> Commit();
  void End(const stored::Verdict& verdict);

  Store& store_;
  const RoundBoard board_;
  const v1::SaveRequest first_;
  const Ref ref_;

  // The watcher's own.
  RoundBoard::Sight sight_;
  Clock::time_point last_change_ = Clock::now();
  Clock::time_point last_beat_;
  Clock::time_point last_alive_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::unique_ptr<VersionReader> base_;
  absl::flat_hash_set<SliceKey> slices_;
  std::vector<std::unique_ptr<Upload>> uploads_;
  std::vector<Pin> adopted_;
  bool has_activity_ = false;
  bool should_look_ = true;
  int waiting_ = 0;
  std::optional<stored::Verdict> outcome_;

  std::jthread watcher_;
};

}  // namespace warmstore
