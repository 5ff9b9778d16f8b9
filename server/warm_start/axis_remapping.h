// Moves one axis of a tensor to a new vocabulary, from stream to stream.
#pragma once

#include <functional>

#include "server/warm_start/new_rows.h"
#include "storage/store_folder.h"
#include "tensor/box.h"

namespace warmstore {

// Both pass elements in row-major order.
using ElementSource = std::function<absl::Status(MutableBytes)>;
using ElementSink = std::function<absl::Status(Bytes)>;

// The tensor is taken as one table for each index of the axes before `axis`, whose
// rows are all that comes after it. Each is read once, and never held whole unless
// it is small.
struct AxisRemapping {
  // Whatever Run could refuse.
  absl::Status Check() const;

  // Adds samples of the rows' norms to `norms`, unless that is null.
  absl::Status Run(const StoreFolder& scratch, const ElementSource& read, const ElementSink& write,
                   v1::TensorReport* norms) const;

  const RowPlan* plan;
  RowPolicy policy;
  DType dtype;
  Shape old_shape;
  int axis;
  int64_t max_rows_in_memory;
};

}  // namespace warmstore
