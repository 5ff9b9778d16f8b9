#include "server/save/round.h"

#include <fmt/ranges.h>

#include "absl/cleanup/cleanup.h"
#include "server/save/assembly.h"

namespace warmstore {
namespace {

constexpr double kUsualTimeoutSeconds = 600;
constexpr std::chrono::milliseconds kPollInterval(100);

// Copies of a Status share a count that the system's Abseil lowers where TSan cannot
// see it, so each thread gets its own.
absl::Status Unshared(const absl::Status& error) { return {error.code(), error.message()}; }

}  // namespace

Round::Round(Store& store, const v1::SaveRequest& first, std::unique_ptr<VersionReader> base)
    : store_(store),
      ref_{first.name(), first.step()},
      settings_(first.writer()),
      base_ref_(first.base()),
      base_id_(base ? base->info().id() : ""),
      timeout_(settings_.timeout_seconds() > 0 ? settings_.timeout_seconds()
                                               : kUsualTimeoutSeconds),
      base_(std::move(base)) {}

absl::Status Round::CheckAgrees(const v1::SaveRequest& first) const {
  const v1::Writer& writer = first.writer();
  if (Has(writer.rank())) {
    return InvalidArgument(
        "two processes are rank {} of the attempt {}; give each launch its own attempt",
        writer.rank(), Quoted(writer.attempt()));
  }
  if (first.base() == base_ref_ && !first.base_id().empty() && first.base_id() != base_id_) {
    return InvalidArgument("ranks {} and {} found different versions as the base {}",
                           settings_.rank(), writer.rank(), Quoted(base_ref_));
  }
  if (writer.world_size() == settings_.world_size() && first.base() == base_ref_)
    return absl::OkStatus();
  return InvalidArgument("rank {} has world_size {} and base {}, but rank {} has {} and {}",
                         writer.rank(), writer.world_size(), Quoted(first.base()), settings_.rank(),
                         settings_.world_size(), Quoted(base_ref_));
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
  if (++finished_ < settings_.world_size() || std::exchange(is_decided_, true)) return;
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
    for (int rank = 0; rank < settings_.world_size(); ++rank) {
      drafts.push_back(seats_.at(rank).draft.get());
      ids.push_back(seats_.at(rank).version_id);
    }
  }
  const std::unique_ptr<Upload> upload = store_.NewUpload();
  WS_ASSIGN_OR_RETURN(stored::Manifest manifest,
                      Assemble(drafts, /*are_ranks=*/true, base_.get(), *upload));
  WS_RETURN_IF_ERROR(upload->Finish());
  manifest.mutable_writer_ids()->Assign(ids.begin(), ids.end());
  return store_.Commit({ref_, ids.front()}, std::move(manifest));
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
    const std::string message =
        fmt::format("nothing has come for {} seconds from {}", timeout_.count(), ListUnfinished());
    is_late_ = true;
    lock.unlock();
    Fail(absl::DeadlineExceededError(message));
    lock.lock();
  }
  return outcome_->ok() ? *outcome_ : Unshared(outcome_->status());
}

std::string Round::ListUnfinished() const {
  constexpr size_t kMost = 10;
  std::vector<std::string> ranks;
  for (int rank = 0; rank < settings_.world_size() && ranks.size() < kMost; ++rank) {
    const auto seat = seats_.find(rank);
    if (seat == seats_.end()) {
      ranks.push_back(fmt::format("rank {} (never joined)", rank));
    } else if (!seat->second.has_finished) {
      ranks.push_back(fmt::format("rank {}", rank));
    }
  }
  return fmt::to_string(fmt::join(ranks, ", "));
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
  return outcome_ && (outcome_->ok() || is_late_ || std::ssize(seats_) >= settings_.world_size() ||
                      Clock::now() - last_activity_ > timeout_);
}

}  // namespace warmstore
