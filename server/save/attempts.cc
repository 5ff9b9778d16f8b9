#include "server/save/attempts.h"

#include <algorithm>

#include "server/save/saving.h"
#include "storage/manifest.h"

namespace warmstore {
namespace {

constexpr int kMaxWorldSize = 1 << 16;

absl::Status Check(const v1::SaveRequest& first) {
  const v1::Writer& writer = first.writer();
  if (!first.has_step() || writer.attempt().empty()) {
    return InvalidArgument(
        "ranks that save together need a step, and an attempt that names their launch");
  }
  if (writer.rank() < 0 || writer.rank() >= writer.world_size() ||
      writer.world_size() > kMaxWorldSize) {
    return InvalidArgument("there is no rank {} in a world_size of {}, which may be up to {}",
                           writer.rank(), writer.world_size(), kMaxWorldSize);
  }
  if (writer.timeout_seconds() >= 0) return Ref{first.name(), first.step()}.Check();
  return InvalidArgument("a timeout of {} seconds is not positive", writer.timeout_seconds());
}

}  // namespace

std::deque<std::shared_ptr<Round>>& Attempts::RoundsFor(const v1::SaveRequest& first) {
  for (auto& [key, rounds] : rounds_)
    std::erase_if(rounds, [](const auto& round) { return round->IsSpent(); });
  std::erase_if(rounds_, [](const auto& entry) { return entry.second.empty(); });
  return rounds_[{first.name(), first.step(), first.writer().attempt()}];
}

Attempts::Part::~Part() {
  if (!round_) return;
  if (is_seated_ && !round_->HasFinished(rank_)) {
    round_->Fail(
        absl::AbortedError(fmt::format("rank {} went away before it had finished", rank_)));
  }
  round_->Leave();
}

absl::Status Attempts::Part::Take(const v1::SaveRequest& request, std::span<const Bytes> payload) {
  if (!has_joined()) {
    WS_RETURN_IF_ERROR(Check(request));
    rank_ = request.writer().rank();
    only_asks_ = request.writer().only_asks();
    WS_RETURN_IF_ERROR(only_asks_ ? Rejoin(request) : Join(request));
  }
  return only_asks_ ? absl::OkStatus() : round_->Take(rank_, request, payload);
}

absl::Status Attempts::Part::Join(const v1::SaveRequest& first) {
  Store& store = attempts_.store_;
  WS_ASSIGN_OR_RETURN(const auto earlier,
                      store.Precheck({{first.name(), first.step()}, first.version_id()}));
  if (earlier) return AlreadyExists("{} already has this version_id", RefOf(*earlier));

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
  const std::string ref = Ref{first.name(), first.step()}.ToString();
  const absl::StatusOr<VersionReader> version = attempts_.store_.Read(ref);
  if (!absl::IsNotFound(version.status())) {
    WS_RETURN_IF_ERROR(version.status());
    WS_ASSIGN_OR_RETURN(const auto manifest,
                        ReadManifest(attempts_.store_.folder(), version->info()));
    if (std::ranges::count(manifest.writer_ids(), first.version_id()) > 0) saved_ = version->info();
  }
  if (saved_) return absl::OkStatus();
  return absl::AbortedError(
      ref + " was not saved: the connection broke or the server restarted; save it again");
}

absl::StatusOr<v1::VersionInfo> Attempts::Part::Commit(Store::Proceed proceed) {
  if (saved_) return *saved_;
  if (!round_) return InvalidArgument("the call has no request");
  if (!only_asks_) round_->Finish(rank_);
  return round_->Wait(proceed);
}

}  // namespace warmstore
