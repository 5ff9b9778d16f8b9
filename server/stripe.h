#pragma once

#include "storage/tensor_reader.h"

namespace warmstore {

// One call's share of a read that a client has spread over replicas. The selections' bytes are
// dealt out in runs, which are long so that each replica's read-ahead is of use.
class Stripe {
 public:
  static absl::StatusOr<Stripe> Of(const v1::ReadRequest& request);

  // Reads the rows of the next selection that start in this stripe's runs.
  absl::Status Read(TensorReader& tensor, const Box& box, RunSink& sink);

 private:
  Stripe(uint64_t index, uint64_t count) : index_(index), count_(count) {}

  uint64_t index_;
  uint64_t count_;
  uint64_t position_ = 0;
};

}  // namespace warmstore
