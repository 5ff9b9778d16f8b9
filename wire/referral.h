// warmstore.v1.Referral: where in the server's files the bytes of a result lie.
#pragma once

#include "io/referral_sink.h"
#include "wire/frame.h"

namespace warmstore {

// A request's `takes_referrals`, and a response's `referral`.
inline constexpr int kReferralField = 14;
// The trailer with which a server tells a client that it can refer it to its files.
inline constexpr const char* kReferralsTrailer = "warmstore-referrals";

struct Referral {
  struct Segment {
    uint64_t file;
    uint64_t position;
    uint64_t size;
    uint64_t block_size;
    uint64_t target;
    uint64_t num_runs;
  };

  // The contents of the field, if that is what a response holds.
  static std::optional<std::string_view> FindIn(std::string_view response);
  // Takes those contents. Every index and range is checked, except those of targets.
  static absl::StatusOr<Referral> Parse(std::string_view bytes);
  // As a whole response.
  std::string Serialize() const;

  std::vector<FileIdentity> files;
  std::vector<Segment> segments;
  std::vector<Run> runs;
  bool is_last = false;
};

// Sends referrals for the bytes that lie in local files, and frames for the rest.
class ReferralWriter final : public ReferralSink {
 public:
  ReferralWriter(MessageStream& stream, FrameWriter& frames) : stream_(stream), frames_(frames) {}

  absl::StatusOr<MutableBytes> Place(uint64_t offset, size_t size) override {
    return frames_.Place(offset, size);
  }
  bool ReferTo(const SegmentPlace& segment) override;
  absl::Status Refer(Run run) override;
  absl::Status Barrier() override;

  // Sends what is left, and says that nothing follows.
  absl::Status Finish();

 private:
  absl::Status Send();

  MessageStream& stream_;
  FrameWriter& frames_;
  SegmentPlace segment_;
  std::optional<FileIdentity> identity_;  // Of segment_'s file.
  bool is_segment_listed_ = false;
  Referral referral_;
  uint64_t referred_bytes_ = 0;
};

}  // namespace warmstore
