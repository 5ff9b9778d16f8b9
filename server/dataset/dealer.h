#pragma once

#include <chrono>
#include <memory>

#include "server/dataset/deal.h"

namespace warmstore {

// What the ranks get in one turn: one element each, or one for all.
struct Step {
  absl::InlinedVector<pipeline::Element, 1> elements;  // The last step may be short.
  std::string snapshot;                                // Now and then: from just before it.
  size_t bytes = 0;
};

// Runs a pipeline from a snapshot, and cuts its elements into steps. For one thread at a time.
class Dealer {
 public:
  // `spacing` scales the work between snapshots. With 0, every step has one.
  Dealer(std::unique_ptr<pipeline::Pipeline> pipeline, Snapshot from, double spacing)
      : pipeline_(std::move(pipeline)), at_(std::move(from)), spacing_(spacing) {}

  absl::Status Start();
  // Gives false at the end.
  absl::StatusOr<bool> Next(Step& step);

  // The number of the next step.
  uint64_t step() const { return at_.head.step(); }
  // These two are for any thread.
  const stored::Deal& deal() const { return at_.head.deal(); }
  pipeline::Pipeline& pipeline() const { return *pipeline_; }

 private:
  absl::StatusOr<bool> Draw(uint64_t index, pipeline::Element& element);
  void SnapshotIfDue(std::string& snapshot);

  std::unique_ptr<pipeline::Pipeline> pipeline_;
  Snapshot at_;
  double spacing_;
  absl::Status failure_;  // Waits until the elements before it have been dealt.
  std::chrono::nanoseconds work_since_snapshot_{};
  size_t snapshot_bytes_ = 0;
};

}  // namespace warmstore
