#pragma once

#include "server/rpc/call.h"
#include "wire/referral.h"

namespace warmstore {

// The bulk bytes of a reply: frames, and referrals for a client on this machine that takes them.
class Results {
 public:
  Results(Call& call, bool takes_referrals)
      : call_(call),
        takes_referrals_(takes_referrals),
        sink_(takes_referrals && call.CanRefer() ? static_cast<RunSink&>(referrals_) : frames_) {}

  // Chooses the result that the sink's bytes belong to. It starts as 0.
  void SetTarget(uint32_t target) { frames_.SetTarget(target); }
  RunSink& sink() { return sink_; }

  // Returns once the client no longer needs the version's files.
  absl::Status Finish() {
    if (!takes_referrals_) return frames_.Flush();
    WS_RETURN_IF_ERROR(referrals_.Finish());
    if (call_.Receive()) return InvalidArgument("a message follows the one with `takes_referrals`");
    return absl::OkStatus();
  }

 private:
  Call& call_;
  bool takes_referrals_;
  FrameWriter frames_{call_};
  ReferralWriter referrals_{call_, frames_};
  RunSink& sink_;
};

}  // namespace warmstore
