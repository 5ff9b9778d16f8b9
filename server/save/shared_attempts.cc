#include "server/save/shared_attempts.h"

#include "server/save/shared_round.h"

namespace warmstore {

class SharedAttempts::Part final : public RankSave {
 public:
  explicit Part(SharedAttempts& attempts) : attempts_(attempts), store_(attempts.store_) {}

  ~Part() override {
    if (!round_) return;
    if (!has_finished_) {
      round_->Fail(WentAway(rank()));
    } else if (!round_->HasEnded()) {
      round_->board().SetHasLeft(rank(), true).IgnoreError();
    }
  }

  absl::Status Take(const v1::SaveRequest& request, std::span<const Bytes> payload) override {
    if (!first_) {
      WS_RETURN_IF_ERROR(CheckFirstRequest(request));
      first_ = SettingsOf(request);
      WS_RETURN_IF_ERROR(request.writer().only_asks() ? Rejoin() : Join());
    }
    if (!draft_) return absl::OkStatus();
    WS_RETURN_IF_ERROR(round_->NoteActivity());
    return FailAllUnless(Annotate(draft_->Take(request, payload), Label()));
  }

  absl::StatusOr<v1::VersionInfo> Commit(Store::Proceed proceed) override {
    if (!first_) return InvalidArgument("the call has no request");
    if (!round_) return FindSavedBy(store_, *first_);
    if (draft_) {
      absl::Status status = draft_->Close();
      if (status.ok()) status = draft_->upload->Finish();
      WS_RETURN_IF_ERROR(FailAllUnless(Annotate(status, Label())));
      status = round_->Finish(*first_, std::move(draft_));
      // The part may have arrived, so only asking again can tell.
      has_finished_ = status.ok() || absl::IsUnavailable(status);
      WS_RETURN_IF_ERROR(has_finished_ ? status : FailAllUnless(Annotate(status, Label())));
    }
    return round_->Wait(proceed);
  }

 private:
  int rank() const { return first_->writer().rank(); }
  std::string Label() const { return fmt::format("rank {}", rank()); }

  // Gives the round's first failure, which may be another rank's.
  absl::Status FailAllUnless(const absl::Status& status) {
    if (status.ok()) return status;
    round_->Fail(status);
    absl::Status first_failure = round_->NoteActivity();
    return first_failure.ok() ? status : first_failure;
  }

  absl::Status Join() {
    WS_RETURN_IF_ERROR(CheckStepIsFree(store_, *first_));
    WS_ASSIGN_OR_RETURN(
        const RoundBoard board,
        RoundBoard::Claim(*store_.backend().bucket(), *first_,
                          [&](const RoundBoard& known) { return attempts_.IsWatching(known); }));
    round_ = attempts_.RoundAt(board, *first_);
    WS_RETURN_IF_ERROR(FailAllUnless(round_->Join(*first_)));
    draft_ = std::make_unique<Draft>(
        store_, [round = round_.get()](const SliceKey& key) { return round->IsFirst(key); });
    return absl::OkStatus();
  }

  absl::Status Rejoin() {
    has_finished_ = true;
    WS_ASSIGN_OR_RETURN(const std::optional<RoundBoard> board,
                        RoundBoard::Find(*store_.backend().bucket(), *first_));
    if (!board) return absl::OkStatus();
    WS_ASSIGN_OR_RETURN(const RoundBoard::Sight sight, board->Look());
    round_ = attempts_.RoundAt(*board, *first_);
    if (sight.finished.contains(rank())) return round_->Adopt(rank());
    round_->Fail(WentAway(rank()));
    return absl::OkStatus();
  }

  SharedAttempts& attempts_;
  Store& store_;
  std::optional<v1::SaveRequest> first_;
  std::shared_ptr<SharedRound> round_;
  std::unique_ptr<Draft> draft_;
  bool has_finished_ = false;
};

std::unique_ptr<RankSave> SharedAttempts::NewPart() { return std::make_unique<Part>(*this); }

bool SharedAttempts::IsWatching(const RoundBoard& board) {
  const std::lock_guard lock(mutex_);
  const auto round = rounds_.find(board.name());
  return round != rounds_.end() && !round->second.expired();
}

std::shared_ptr<SharedRound> SharedAttempts::RoundAt(const RoundBoard& board,
                                                     const v1::SaveRequest& first) {
  std::shared_ptr<SharedRound> lost;
  const std::lock_guard lock(mutex_);
  std::erase_if(rounds_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<SharedRound> round = rounds_[board.name()].lock();
  if (round && round->HasLostTheBucket()) lost.swap(round);
  if (!round) rounds_[board.name()] = round = std::make_shared<SharedRound>(store_, board, first);
  return round;
}

}  // namespace warmstore
