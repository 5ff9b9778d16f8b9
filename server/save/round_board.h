#pragma once

#include <chrono>
#include <optional>
#include <set>

#include "save/round_format.pb.h"
#include "storage/objects/bucket.h"

namespace warmstore {

stored::Verdict VerdictOf(const absl::Status& status);
absl::Status StatusOf(const stored::Verdict& verdict);

// The objects through which replicas share one try of an attempt at a step:
//   seat.RANK  its first request, put only once
//   part.RANK  what it has sent, once that is durable
//   beat       changes whenever any rank has sent something
//   left.RANK  it has finished, but no call of its own is waiting
//   alive      put now and then by each replica that has a rank
//   probe      put to read the service's clock
//   verdict    put only once: the first failure, or that a replica is committing
//   outcome    how that commit went
// Thread-safe.
class RoundBoard {
 public:
  struct Sight {
    bool operator==(const Sight&) const = default;

    std::set<int> seated;
    std::set<int> finished;
    std::string beat;
    bool has_verdict = false;
    bool has_outcome = false;
  };

  // Takes the rank's seat in the first try that is for it. If that has failed, the rank has
  // thereby seen it.
  static absl::StatusOr<RoundBoard> Claim(Bucket& bucket, const v1::SaveRequest& first,
                                          absl::FunctionRef<bool(const RoundBoard&)> is_watched);
  // The try in which the stream with this version_id had a seat.
  static absl::StatusOr<std::optional<RoundBoard>> Find(Bucket& bucket,
                                                        const v1::SaveRequest& first);

  const std::string& name() const { return prefix_; }

  absl::StatusOr<Sight> Look() const;
  absl::Status Beat() const;
  static constexpr std::chrono::seconds kAliveInterval{10};
  absl::Status StayAlive() const;
  absl::Status SetHasLeft(int rank, bool has_left) const;

  absl::StatusOr<v1::SaveRequest> ReadSeat(int rank) const;
  absl::Status PutPart(int rank, const stored::Part& part) const;
  absl::StatusOr<stored::Part> ReadPart(int rank) const;

  // Returns the verdict that stands, which is `proposal` if none came before.
  absl::StatusOr<stored::Verdict> Decide(const stored::Verdict& proposal) const;
  absl::StatusOr<stored::Verdict> ReadVerdict() const;
  // Likewise.
  absl::StatusOr<stored::Verdict> PutOutcome(const stored::Verdict& outcome) const;
  absl::StatusOr<stored::Verdict> ReadOutcome() const;

 private:
  RoundBoard(Bucket& bucket, const v1::SaveRequest& first, int number);

  template <typename Record>
  absl::StatusOr<Record> Read(const std::string& name) const;
  template <typename Record>
  absl::StatusOr<Record> PutOnce(const std::string& name, const Record& record) const;
  absl::Status FailIfAbandoned() const;
  // When the verdict was put, if it has been.
  absl::StatusOr<std::optional<int64_t>> FindDecisionTime() const;

  Bucket* bucket_;
  std::string prefix_;
};

}  // namespace warmstore
