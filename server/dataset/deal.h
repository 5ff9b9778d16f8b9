// Which of a pipeline's elements each rank gets.
#pragma once

#include <utility>

#include "server/dataset/snapshot.h"
#include "server/ranks.h"

namespace warmstore {

// How many elements one step takes.
inline uint64_t StepSize(const stored::Deal& deal) {
  return deal.split() == v1::SPLIT_ELEMENT ? deal.world_size() : 1;
}

// Where the deal's `index`th element stands in the pipeline's sequence.
uint64_t PositionOf(const stored::Deal& deal, uint64_t index);

// The first row of a rank's part of a batch, and the one after its last.
std::pair<int64_t, int64_t> RowsOfRank(int64_t rows, int64_t rank, int64_t world_size);

struct Origin {
  Snapshot snapshot;
  uint64_t steps = 0;  // How many of its deal's steps the rank has had.
};

// Where a rank goes on from, under the world size, split and drop_remainder of
// `layout`. If those are as they were, each rank keeps its share. Otherwise all
// that was not handed out is dealt anew.
absl::StatusOr<Origin> Resume(SavedStates saved, const stored::Deal& layout, uint32_t rank);

}  // namespace warmstore
