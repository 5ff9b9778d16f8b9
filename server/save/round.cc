#include "server/save/round.h"

#include "absl/cleanup/cleanup.h"
#include "server/save/rank_save.h"

namespace warmstore {
namespace {

constexpr std::chrono::milliseconds kPollInterval(100);

// Copies of a Status share a count that the system's Abseil lowers where TSan cannot
// see it, so each thread gets its own.
absl::Status Unshared(const absl::Status& error) { return {error.code(), error.message()}; }

}  // namespace

Round::Round(Store& store, const v1::SaveRequest& first, std::unique_ptr<VersionReader> base)
    : store_(store),
      ref_{first.name(), first.step()},
      first_(SettingsOf(first)),
      timeout_(TimeoutSecondsOf(first.writer())),
      base_(std::move(base)) {
  if (base_) first_.set_base_id(base_->info().id());
}

absl::Status Round::CheckAgrees(const v1::SaveRequest& first) const {
  return Has(first.writer().rank()) ? TwoProcessesAre(first.writer())
                                    : CheckRanksAgree(first_, first);
}

absl::Status Round::Join(const v1::SaveRequest& first) {
  const absl::Status agrees = CheckAgrees(first);
  if (!agrees.ok()) Fail(agrees);
  auto draft = std::make_unique<Draft>(store_, [this](const SliceKey& key) {
    const std::lock_guard lock(mutex_);
    return slices_.insert(key).second;
  });
  std::unique_lock lock(mutex_);
  const auto [seat, is_new] = seats_.try_emplace(first.writer().rank());
  if (is_new) seat->second.version_id = first.version_id();
  if (!is_decided_) {
    seat->second.draft = std::move(draft);
    return absl::OkStatus();
  }
  ended_.wait(lock, [&] { return outcome_.has_value(); });
  return outcome_->ok() ? agrees : Unshared(outcome_->status());
}

absl::Status Round::Use(int rank, absl::FunctionRef<absl::Status(Draft&)> use) {
  std::unique_lock lock(mutex_);
  Seat& seat = seats_.at(rank);
  last_activity_ = Clock::now();
  lock.unlock();

  std::unique_lock draft_lock(seat.draft_mutex);
  absl::Status status = seat.draft ? use(*seat.draft) : absl::AbortedError("");
  draft_lock.unlock();
  if (status.ok()) return status;
  Fail(Annotate(status, fmt::format("rank {}", rank)));
  return Wait([] { return absl::OkStatus(); }).status();
}

absl::Status Round::Take(int rank, const v1::SaveRequest& request, std::span<const Bytes> payload) {
  return Use(rank, [&](Draft& draft) { return draft.Take(request, payload); });
}

void Round::Finish(int rank) {
  const auto finish = [](Draft& draft) {
    WS_RETURN_IF_ERROR(draft.Close());
    return draft.upload->Finish();
  };
  if (!Use(rank, finish).ok()) return;
  std::unique_lock lock(mutex_);
  seats_.at(rank).has_finished = true;
  last_activity_ = Clock::now();
  if (++finished_ < first_.writer().world_size() || std::exchange(is_decided_, true)) return;
  lock.unlock();
  absl::StatusOr<v1::VersionInfo> outcome = ResourceExhausted("the server is out of memory");
  const absl::Cleanup end = [&] {
    lock.lock();
    End(std::move(outcome), lock);
  };
  outcome = Commit();
}

absl::StatusOr<v1::VersionInfo> Round::Commit() {
  std::vector<Draft*> drafts;
  std::vector<std::string> ids;
  {
    const std::lock_guard lock(mutex_);
    for (int rank = 0; rank < first_.writer().world_size(); ++rank) {
      drafts.push_back(seats_.at(rank).draft.get());
      ids.push_back(seats_.at(rank).version_id);
    }
  }
  return CommitRanks(store_, ref_, drafts, ids, base_.get());
}

void Round::Fail(const absl::Status& cause) {
  std::unique_lock lock(mutex_);
  if (!std::exchange(is_decided_, true))
    End(Annotate(cause, ref_.ToString() + " was not saved"), lock);
}

// The drafts go first, so that whoever hears of a failure finds the space given back.
void Round::End(absl::StatusOr<v1::VersionInfo> outcome, std::unique_lock<std::mutex>& lock) {
  std::vector<Seat*> seats;
  for (auto& [rank, seat] : seats_) seats.push_back(&seat);
  lock.unlock();
  for (Seat* seat : seats) {
    const std::lock_guard draft_lock(seat->draft_mutex);
    seat->draft.reset();
  }
  base_.reset();
  lock.lock();
  slices_ = {};
  outcome_ = std::move(outcome);
  last_activity_ = Clock::now();
  ended_.notify_all();
}

absl::StatusOr<v1::VersionInfo> Round::Wait(Store::Proceed proceed) {
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, kPollInterval, [&] { return outcome_.has_value(); })) {
    WS_RETURN_IF_ERROR(proceed());
    if (is_decided_ || Clock::now() - last_activity_ < timeout_) continue;
    const absl::Status lateness = Lateness();
    is_late_ = true;
    lock.unlock();
    Fail(lateness);
    lock.lock();
  }
  return outcome_->ok() ? *outcome_ : Unshared(outcome_->status());
}

absl::Status Round::Lateness() const {
  std::set<int> seated;
  std::set<int> finished;
  for (const auto& [rank, seat] : seats_) (seat.has_finished ? finished : seated).insert(rank);
  return NothingHasCome(first_.writer(), seated, finished);
}

void Round::Enter() {
  const std::lock_guard lock(mutex_);
  ++callers_;
}

void Round::Leave() {
  if (const std::lock_guard lock(mutex_); --callers_ > 0) return;
  Fail(absl::AbortedError("every rank that had joined has gone"));
}

bool Round::Has(int rank) const {
  const std::lock_guard lock(mutex_);
  return seats_.contains(rank);
}

bool Round::Has(int rank, const std::string& version_id) const {
  const std::lock_guard lock(mutex_);
  return seats_.contains(rank) && seats_.at(rank).version_id == version_id;
}

bool Round::HasFinished(int rank) const {
  const std::lock_guard lock(mutex_);
  return seats_.at(rank).has_finished;
}

bool Round::HasEnded() const {
  const std::lock_guard lock(mutex_);
  return is_decided_;
}

bool Round::IsSpent() const {
  const std::lock_guard lock(mutex_);
  return outcome_ &&
         (outcome_->ok() || is_late_ || std::ssize(seats_) >= first_.writer().world_size() ||
          Clock::now() - last_activity_ > timeout_);
}

}  // namespace warmstore
