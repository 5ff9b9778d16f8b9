#include "server/save/attempts.h"

#include <algorithm>

#include "server/save/saving.h"

namespace warmstore {

std::deque<std::shared_ptr<Round>>& Attempts::RoundsFor(const v1::SaveRequest& first) {
  for (auto& [key, rounds] : rounds_)
    std::erase_if(rounds, [](const auto& round) { return round->IsSpent(); });
  std::erase_if(rounds_, [](const auto& entry) { return entry.second.empty(); });
  return rounds_[{first.name(), first.step(), first.writer().attempt()}];
}

Attempts::Part::~Part() {
  if (!round_) return;
  if (is_seated_ && !round_->HasFinished(rank_)) {
    round_->Fail(WentAway(rank_));
  }
  round_->Leave();
}

absl::Status Attempts::Part::Take(const v1::SaveRequest& request, std::span<const Bytes> payload) {
  if (!round_ && !saved_) {
    WS_RETURN_IF_ERROR(CheckFirstRequest(request));
    rank_ = request.writer().rank();
    only_asks_ = request.writer().only_asks();
    WS_RETURN_IF_ERROR(only_asks_ ? Rejoin(request) : Join(request));
  }
  return only_asks_ ? absl::OkStatus() : round_->Take(rank_, request, payload);
}

absl::Status Attempts::Part::Join(const v1::SaveRequest& first) {
  Store& store = attempts_.store_;
  WS_RETURN_IF_ERROR(CheckStepIsFree(store, first));

  const std::lock_guard lock(attempts_.mutex_);
  auto& rounds = attempts_.RoundsFor(first);
  const auto open = std::ranges::find_if(
      rounds, [&](const auto& round) { return !round->HasEnded() || !round->Has(rank_); });
  if (open != rounds.end()) {
    round_ = *open;
  } else {
    WS_ASSIGN_OR_RETURN(std::unique_ptr<VersionReader> base, OpenBase(store, first));
    round_ = rounds.emplace_back(std::make_shared<Round>(store, first, std::move(base)));
  }
  round_->Enter();
  WS_RETURN_IF_ERROR(round_->Join(first));
  is_seated_ = true;
  return absl::OkStatus();
}

absl::Status Attempts::Part::Rejoin(const v1::SaveRequest& first) {
  {
    const std::lock_guard lock(attempts_.mutex_);
    for (const std::shared_ptr<Round>& round : attempts_.RoundsFor(first)) {
      if (!round->Has(rank_, first.version_id())) continue;
      (round_ = round)->Enter();
      return absl::OkStatus();
    }
  }
  WS_ASSIGN_OR_RETURN(saved_, FindSavedBy(attempts_.store_, first));
  return absl::OkStatus();
}

absl::StatusOr<v1::VersionInfo> Attempts::Part::Commit(Store::Proceed proceed) {
  if (saved_) return *saved_;
  if (!round_) return InvalidArgument("the call has no request");
  if (!only_asks_) round_->Finish(rank_);
  return round_->Wait(proceed);
}

}  // namespace warmstore
