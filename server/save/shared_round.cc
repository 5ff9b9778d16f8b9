#include "server/save/shared_round.h"

#include "absl/cleanup/cleanup.h"
#include "server/save/part_codec.h"
#include "server/save/rank_save.h"
#include "server/save/saving.h"
#include "storage/manifest.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

using namespace std::chrono_literals;

// After this, another replica commits too, under the same id.
constexpr auto kPatienceWithCommitter = 10s;

}  // namespace

SharedRound::SharedRound(Store& store, RoundBoard board, const v1::SaveRequest& first)
    : store_(store),
      board_(std::move(board)),
      first_(SettingsOf(first)),
      ref_{first.name(), first.step()},
      watcher_([this](const std::stop_token& stop) { Watch(stop); }) {}

absl::Status SharedRound::Join(const v1::SaveRequest& first) {
  WS_RETURN_IF_ERROR(CheckRanksAgree(first_, first));
  if (first.version_id() == first_.version_id()) {
    // Each takes its seat before it looks, so of any two replicas one sees the other.
    WS_ASSIGN_OR_RETURN(RoundBoard::Sight sight, board_.Look());
    sight.seated.erase(first.writer().rank());
    if (!sight.seated.empty()) {
      WS_ASSIGN_OR_RETURN(const v1::SaveRequest other, board_.ReadSeat(*sight.seated.begin()));
      WS_RETURN_IF_ERROR(CheckRanksAgree(other, first));
    }
  }
  if (first.base().empty()) return absl::OkStatus();
  if (const std::lock_guard lock(mutex_); base_) return absl::OkStatus();
  WS_ASSIGN_OR_RETURN(std::unique_ptr<VersionReader> base, OpenBase(store_, first));
  const std::lock_guard lock(mutex_);
  if (!base_) base_ = std::move(base);
  return absl::OkStatus();
}

bool SharedRound::IsFirst(const SliceKey& key) {
  const std::lock_guard lock(mutex_);
  return slices_.insert(key).second;
}

absl::Status SharedRound::NoteActivity() {
  const std::lock_guard lock(mutex_);
  has_activity_ = true;
  return outcome_ ? StatusOf(*outcome_) : absl::OkStatus();
}

absl::Status SharedRound::Finish(const v1::SaveRequest& first, std::unique_ptr<Draft> draft) {
  stored::Part part = ToPart(*draft);
  v1::SaveRequest& seat = *part.mutable_first() = SettingsOf(first);
  {
    const std::lock_guard lock(mutex_);
    if (base_) seat.set_base_id(base_->info().id());
    uploads_.push_back(std::move(draft->upload));
  }
  return board_.PutPart(first.writer().rank(), part);
}

absl::Status SharedRound::Adopt(int rank) {
  WS_RETURN_IF_ERROR(board_.SetHasLeft(rank, false));
  WS_ASSIGN_OR_RETURN(const stored::Part part, board_.ReadPart(rank));
  stored::Manifest sent;
  *sent.mutable_tensors() = part.tensors();
  for (const stored::Part::RowUpdate& update : part.row_updates()) {
    if (update.has_patch()) *sent.add_tensors()->add_patches() = update.patch();
  }
  std::vector<std::string> file_ids;
  for (const auto& [id, extents] : DataFilesOf(sent)) file_ids.push_back(id);
  Pin pin = store_.backend().Keep(std::move(file_ids));
  // If the base has gone, another replica may still have it.
  absl::StatusOr<std::unique_ptr<VersionReader>> base = OpenBase(store_, part.first());
  const std::lock_guard lock(mutex_);
  adopted_.push_back(std::move(pin));
  if (base.ok() && !base_) base_ = *std::move(base);
  return absl::OkStatus();
}

bool SharedRound::HasEnded() {
  const std::lock_guard lock(mutex_);
  return outcome_.has_value();
}

void SharedRound::Fail(const absl::Status& cause, bool is_late) {
  if (const std::lock_guard lock(mutex_); outcome_ && !absl::IsUnavailable(StatusOf(*outcome_)))
    return;
  // UNAVAILABLE would tell a client to ask again.
  const absl::Status error =
      absl::IsUnavailable(cause) ? absl::AbortedError(cause.message()) : cause;
  stored::Verdict failure = VerdictOf(Annotate(error, ref_.ToString() + " was not saved"));
  failure.set_is_late(is_late);
  // Without the bucket nobody can commit either, unless all have finished.
  const stored::Verdict verdict = board_.Decide(failure).value_or(failure);
  if (verdict.code() != 0) End(verdict);
}

bool SharedRound::HasLostTheBucket() {
  const std::lock_guard lock(mutex_);
  return outcome_ && absl::IsUnavailable(StatusOf(*outcome_));
}

void SharedRound::End(const stored::Verdict& verdict) {
  const std::lock_guard lock(mutex_);
  if (!outcome_) outcome_ = verdict;
  uploads_.clear();
  changed_.notify_all();
}

absl::StatusOr<v1::VersionInfo> SharedRound::Wait(Store::Proceed proceed) {
  std::unique_lock lock(mutex_);
  ++waiting_;
  const absl::Cleanup stop_waiting = [&] { --waiting_; };
  should_look_ = true;
  changed_.notify_all();
  while (!changed_.wait_for(lock, 100ms, [&] { return outcome_.has_value(); }))
    WS_RETURN_IF_ERROR(proceed());
  WS_RETURN_IF_ERROR(StatusOf(*outcome_));
  return outcome_->version();
}

void SharedRound::Watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  for (auto pause = 10ms; !outcome_ && !stop.stop_requested();) {
    pause = std::exchange(should_look_, false) ? 10ms : std::min(pause * 3 / 2, 500ms);
    lock.unlock();
    absl::Status status;
    try {
      status = LookAndAct();
    } catch (const std::bad_alloc&) {
      status = ResourceExhausted("the server is out of memory");
    }
    // The ranks then ask again, here or elsewhere, and a new watcher takes over.
    if (!status.ok()) End(VerdictOf(absl::UnavailableError(status.message())));
    lock.lock();
    changed_.wait_for(lock, stop, waiting_ > 0 ? pause : 500ms,
                      [&] { return should_look_ || outcome_; });
  }
}

absl::Status SharedRound::LookAndAct() {
  const std::chrono::duration<double> timeout(TimeoutSecondsOf(first_.writer()));
  std::unique_lock lock(mutex_);
  const bool is_waiting = waiting_ > 0;
  const bool beats =
      Clock::now() - last_beat_ > std::min<std::chrono::duration<double>>(timeout / 8, 10s) &&
      std::exchange(has_activity_, false);
  lock.unlock();
  if (beats) {
    last_beat_ = Clock::now();
    WS_RETURN_IF_ERROR(board_.Beat());
  }
  if (Clock::now() - last_alive_ > RoundBoard::kAliveInterval) {
    last_alive_ = Clock::now();
    WS_RETURN_IF_ERROR(board_.StayAlive());
  }
  WS_ASSIGN_OR_RETURN(RoundBoard::Sight sight, board_.Look());
  if (sight != sight_) last_change_ = Clock::now();
  sight_ = std::move(sight);

  if (sight_.has_verdict || sight_.has_outcome) {
    WS_ASSIGN_OR_RETURN(const stored::Verdict verdict,
                        sight_.has_outcome ? board_.ReadOutcome() : board_.ReadVerdict());
    if (verdict.code() != 0 || verdict.has_version()) {
      End(verdict);
      return absl::OkStatus();
    }
    return Clock::now() - last_change_ > kPatienceWithCommitter ? CommitUnlessAnotherDoes()
                                                                : absl::OkStatus();
  }
  if (std::ssize(sight_.finished) >= first_.writer().world_size()) return CommitUnlessAnotherDoes();
  if (is_waiting && Clock::now() - last_change_ > timeout)
    Fail(NothingHasCome(first_.writer(), sight_.seated, sight_.finished), /*is_late=*/true);
  return absl::OkStatus();
}

absl::Status SharedRound::CommitUnlessAnotherDoes() {
  if (!sight_.has_verdict) {
    stored::Verdict ours;
    ours.set_nonce(RandomId());
    WS_ASSIGN_OR_RETURN(const stored::Verdict verdict, board_.Decide(ours));
    if (verdict.nonce() != ours.nonce()) return absl::OkStatus();
  }
  WS_ASSIGN_OR_RETURN(const v1::SaveRequest first, board_.ReadSeat(*sight_.finished.begin()));
  // An outcome is posted before any rank hears it, and so before any deletes the version.
  const Pin once = store_.backend().PublishOnce(first.version_id());
  if (sight_.has_verdict && board_.ReadOutcome().ok()) return absl::OkStatus();
  absl::StatusOr<v1::VersionInfo> version = Commit();
  // Its entry may yet reach the log, so this is no outcome.
  if (absl::IsUnavailable(version.status())) return version.status();
  if (!version.ok()) {
    if (auto theirs = FindSavedBy(store_, first); theirs.ok()) version = std::move(theirs);
  }
  stored::Verdict outcome = VerdictOf(version.status());
  if (version.ok()) *outcome.mutable_version() = *version;
  const absl::StatusOr<stored::Verdict> posted = board_.PutOutcome(outcome);
  End(version.ok() ? outcome : posted.value_or(outcome));
  return absl::OkStatus();
}

absl::StatusOr<v1::VersionInfo> SharedRound::Commit() {
  const std::vector<int> ranks(sight_.finished.begin(), sight_.finished.end());
  std::vector<stored::Part> parts(ranks.size());
  WS_RETURN_IF_ERROR(InParallel(ranks.size(), [&](size_t i) {
    WS_ASSIGN_OR_RETURN(parts[i], board_.ReadPart(ranks[i]));
    return absl::OkStatus();
  }));
  const v1::SaveRequest first = parts.front().first();
  WS_ASSIGN_OR_RETURN(const auto earlier, store_.Precheck({ref_, first.version_id()}));
  if (earlier) return *earlier;

  absl::flat_hash_set<SliceKey> slices;
  const auto is_first = [&](const SliceKey& key) { return slices.insert(key).second; };
  std::vector<std::unique_ptr<Draft>> owned;
  std::vector<Draft*> drafts;
  std::vector<std::string> ids;
  for (stored::Part& part : parts) {
    WS_RETURN_IF_ERROR(CheckRanksAgree(first, part.first()));
    ids.push_back(part.first().version_id());
    WS_ASSIGN_OR_RETURN(owned.emplace_back(), FromPart(std::move(part), store_, is_first));
    drafts.push_back(owned.back().get());
  }
  std::unique_lock lock(mutex_);
  std::unique_ptr<VersionReader> base = std::move(base_);
  lock.unlock();
  if (!base) {
    WS_ASSIGN_OR_RETURN(base, OpenBase(store_, first));
  }
  return CommitRanks(store_, ref_, drafts, ids, base.get());
}

}  // namespace warmstore
