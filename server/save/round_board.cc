#include "server/save/round_board.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "absl/strings/numbers.h"
#include "server/save/rank_save.h"
#include "storage/objects/bucket_collector.h"
#include "storage/sealed_record.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

std::string SeatName(int rank) { return fmt::format("seat.{}", rank); }
std::string PartName(int rank) { return fmt::format("part.{}", rank); }

}  // namespace

stored::Verdict VerdictOf(const absl::Status& status) {
  stored::Verdict verdict;
  verdict.set_code(status.raw_code());
  verdict.set_message(MessageOf(status));
  return verdict;
}

absl::Status StatusOf(const stored::Verdict& verdict) {
  return {static_cast<absl::StatusCode>(verdict.code()), verdict.message()};
}

// The attempt is users' text, and so is hashed.
RoundBoard::RoundBoard(Bucket& bucket, const v1::SaveRequest& first, int number)
    : bucket_(&bucket) {
  const std::string& attempt = first.writer().attempt();
  const XXH128_hash_t hash = XXH3_128bits(attempt.data(), attempt.size());
  prefix_ = fmt::format("{}{}@{}.{:016x}{:016x}/{}.", kRoundPrefix, first.name(), first.step(),
                        hash.high64, hash.low64, number);
}

template <typename Record>
absl::StatusOr<Record> RoundBoard::Read(const std::string& name) const {
  WS_ASSIGN_OR_RETURN(const std::string sealed, bucket_->Get(prefix_ + name));
  Record record;
  WS_RETURN_IF_ERROR(Annotate(Unseal(kRoundMagic, sealed, record), prefix_ + name));
  return record;
}

template <typename Record>
absl::StatusOr<Record> RoundBoard::PutOnce(const std::string& name, const Record& record) const {
  const absl::Status status =
      bucket_->PutIfAbsent(prefix_ + name, AsBytes(Seal(kRoundMagic, record)));
  if (absl::IsAlreadyExists(status)) return Read<Record>(name);
  WS_RETURN_IF_ERROR(status);
  return record;
}

absl::StatusOr<std::optional<int64_t>> RoundBoard::FindDecisionTime() const {
  std::optional<int64_t> decided_at;
  WS_RETURN_IF_ERROR(bucket_->List(prefix_ + "verdict", "", [&](const ObjectInfo& verdict) {
    decided_at = verdict.modified_micros;
    return false;
  }));
  return decided_at;
}

// Or the parts of ranks that have died would complete a later save.
absl::Status RoundBoard::FailIfAbandoned() const {
  WS_RETURN_IF_ERROR(bucket_->Put(prefix_ + "probe", {}));
  int64_t now = 0;
  int64_t newest = 0;
  int present = 0;
  bool is_decided = false;
  WS_RETURN_IF_ERROR(bucket_->List(prefix_, "", [&](const ObjectInfo& object) {
    const std::string name = object.key.substr(prefix_.size());
    int64_t& time = name == "probe" ? now : newest;
    time = std::max(time, object.modified_micros);
    present +=
        static_cast<int>(name.starts_with("seat.")) - static_cast<int>(name.starts_with("left."));
    is_decided |= name == "verdict";
    return true;
  }));
  const bool is_silent = std::chrono::microseconds(now - newest) > 4 * kAliveInterval;
  if (is_decided || newest == 0 || (present > 0 && !is_silent)) return absl::OkStatus();
  stored::Verdict failure = VerdictOf(absl::AbortedError("every rank that had joined has gone"));
  failure.set_is_late(true);
  return Decide(failure).status();
}

absl::StatusOr<RoundBoard> RoundBoard::Claim(
    Bucket& bucket, const v1::SaveRequest& first,
    absl::FunctionRef<bool(const RoundBoard&)> is_watched) {
  const double timeout_seconds = TimeoutSecondsOf(first.writer());
  for (int number = 0;; ++number) {
    RoundBoard board(bucket, first, number);
    if (!is_watched(board)) WS_RETURN_IF_ERROR(board.FailIfAbandoned());
    WS_ASSIGN_OR_RETURN(const std::optional<int64_t> decided_at, board.FindDecisionTime());
    stored::Verdict verdict;
    if (decided_at) {
      WS_ASSIGN_OR_RETURN(verdict, board.ReadVerdict());
      // As for Round::IsSpent. A listing may round the time down to a second.
      const double age = 1e-6 * static_cast<double>(NowMicros() - *decided_at);
      if (verdict.code() == 0 || verdict.is_late() || age > timeout_seconds + 1) continue;
    }
    WS_ASSIGN_OR_RETURN(const v1::SaveRequest seat,
                        board.PutOnce(SeatName(first.writer().rank()), SettingsOf(first)));
    if (seat.version_id() == first.version_id()) {
      WS_RETURN_IF_ERROR(StatusOf(verdict));
      return board;
    }
    if (decided_at) continue;
    absl::Status twice = TwoProcessesAre(first.writer());
    WS_ASSIGN_OR_RETURN(verdict, board.Decide(VerdictOf(twice)));
    if (StatusOf(verdict) == twice) return twice;
  }
}

absl::StatusOr<std::optional<RoundBoard>> RoundBoard::Find(Bucket& bucket,
                                                           const v1::SaveRequest& first) {
  for (int number = 0;; ++number) {
    RoundBoard board(bucket, first, number);
    const absl::StatusOr<v1::SaveRequest> seat = board.ReadSeat(first.writer().rank());
    if (seat.ok() && seat->version_id() == first.version_id()) return board;
    // A rank only passes over a try that has a verdict.
    const absl::Status status =
        absl::IsNotFound(seat.status()) ? board.ReadVerdict().status() : seat.status();
    if (absl::IsNotFound(status)) return std::nullopt;
    WS_RETURN_IF_ERROR(status);
  }
}

absl::StatusOr<RoundBoard::Sight> RoundBoard::Look() const {
  Sight sight;
  WS_RETURN_IF_ERROR(bucket_->List(prefix_, "", [&](const ObjectInfo& object) {
    const std::string name = object.key.substr(prefix_.size());
    if (int rank = 0; absl::SimpleAtoi(name.substr(name.find('.') + 1), &rank)) {
      if (name == SeatName(rank)) sight.seated.insert(rank);
      if (name == PartName(rank)) sight.finished.insert(rank);
    }
    if (name == "beat") sight.beat = object.etag;
    sight.has_verdict |= name == "verdict";
    sight.has_outcome |= name == "outcome";
    return true;
  }));
  return sight;
}

absl::Status RoundBoard::Beat() const {
  return bucket_->Put(prefix_ + "beat", AsBytes(RandomId()));
}

absl::Status RoundBoard::StayAlive() const { return bucket_->Put(prefix_ + "alive", {}); }

absl::Status RoundBoard::SetHasLeft(int rank, bool has_left) const {
  const std::string key = fmt::format("{}left.{}", prefix_, rank);
  return has_left ? bucket_->Put(key, {}) : bucket_->Delete(key);
}

absl::StatusOr<v1::SaveRequest> RoundBoard::ReadSeat(int rank) const {
  return Read<v1::SaveRequest>(SeatName(rank));
}

absl::Status RoundBoard::PutPart(int rank, const stored::Part& part) const {
  if (part.ByteSizeLong() > INT32_MAX / 2)
    return InvalidArgument("a rank's vocabularies and row ids are over the limit of 1 GiB");
  return bucket_->Put(prefix_ + PartName(rank), AsBytes(Seal(kRoundMagic, part)));
}

absl::StatusOr<stored::Part> RoundBoard::ReadPart(int rank) const {
  return Read<stored::Part>(PartName(rank));
}

absl::StatusOr<stored::Verdict> RoundBoard::Decide(const stored::Verdict& proposal) const {
  return PutOnce("verdict", proposal);
}

absl::StatusOr<stored::Verdict> RoundBoard::ReadVerdict() const {
  return Read<stored::Verdict>("verdict");
}

absl::StatusOr<stored::Verdict> RoundBoard::PutOutcome(const stored::Verdict& outcome) const {
  return PutOnce("outcome", outcome);
}

absl::StatusOr<stored::Verdict> RoundBoard::ReadOutcome() const {
  return Read<stored::Verdict>("outcome");
}

}  // namespace warmstore
