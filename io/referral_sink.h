#pragma once

#include "io/segment_reader.h"

namespace warmstore {

// A sink for a reader who can open the files too, and so need only be told where the bytes lie.
class ReferralSink : public RunSink {
 public:
  // Chooses the segment of the runs that follow. Returns false if they must be placed as bytes.
  virtual bool ReferTo(const SegmentPlace& segment) = 0;
  // Runs ascend within a segment, and overwrite no other since the last barrier.
  virtual absl::Status Refer(Run run) = 0;
  // Lets what follows overwrite what came before.
  virtual absl::Status Barrier() = 0;
};

}  // namespace warmstore
