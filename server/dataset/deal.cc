#include "server/dataset/deal.h"

#include <algorithm>

namespace warmstore {
namespace {

constexpr uint64_t kMaxLeftovers = uint64_t{1} << 22;
constexpr uint64_t kMaxSteps = uint64_t{1} << 46;
constexpr uint64_t kPastAnyEnd = kMaxSteps * kMaxWorldSize;

absl::Status CheckSound(const stored::SnapshotHead& head) {
  const auto is_world_size = [](uint32_t size) { return size >= 1 && size <= kMaxWorldSize; };
  bool is_sound = is_world_size(head.deal().world_size());
  for (const stored::Leftover& leftover : head.deal().leftovers()) {
    for (const stored::Leftover::Cut& cut : leftover.cuts()) {
      is_sound &=
          is_world_size(cut.world_size()) &&
          std::ranges::adjacent_find(cut.ranks(), std::greater_equal()) == cut.ranks().end() &&
          (cut.ranks().empty() || *cut.ranks().rbegin() < cut.world_size());
    }
  }
  return is_sound ? absl::OkStatus() : DataLoss("the iterator's state is malformed");
}

// One rank's state stands for all of them, as they train in step.
absl::StatusOr<std::vector<uint64_t>> StepsByRank(const SavedStates& saved) {
  const stored::SnapshotHead& head = saved.snapshot.head;
  const uint64_t others = saved.positions.size() > 1 ? UINT64_MAX : saved.positions[0].steps;
  std::vector<uint64_t> steps(head.deal().world_size(), others);
  for (const IteratorPosition& position : saved.positions) {
    if (position.rank >= steps.size() || position.steps < head.step() ||
        position.steps > kMaxSteps) {
      return DataLoss("the iterator's state is malformed");
    }
    if (saved.positions.size() > 1 && steps[position.rank] != UINT64_MAX)
      return InvalidArgument("two states are rank {}'s", position.rank);
    steps[position.rank] = position.steps;
  }
  if (const auto missing = std::ranges::find(steps, UINT64_MAX); missing != steps.end()) {
    return InvalidArgument(
        "the state of rank {} of {} is missing; give every rank's, or one that stands for all",
        missing - steps.begin(), steps.size());
  }
  return steps;
}

stored::Leftover ElementAt(const stored::Deal& deal, uint64_t index) {
  if (index < static_cast<uint64_t>(deal.leftovers_size()))
    return deal.leftovers(static_cast<int>(index));
  stored::Leftover whole;
  whole.set_position(PositionOf(deal, index));
  return whole;
}

absl::Status DealAnew(const stored::Deal& old, const std::vector<uint64_t>& steps,
                      stored::Deal& deal) {
  const uint64_t slowest = std::ranges::min(steps);
  // Ranks that each see everything go on from the slowest, so that none skips anything.
  const uint64_t fastest = old.split() == v1::SPLIT_NONE ? slowest : std::ranges::max(steps);
  if ((fastest - slowest) * steps.size() > kMaxLeftovers) {
    return InvalidArgument(
        "the ranks are {} steps apart, which is too far to go on with another layout",
        fastest - slowest);
  }
  for (uint64_t step = slowest; step < fastest; ++step) {
    stored::Leftover::Cut* cut = nullptr;
    if (old.split() == v1::SPLIT_BATCH) {
      cut = (*deal.add_leftovers() = ElementAt(old, step)).add_cuts();
      cut->set_world_size(old.world_size());
    }
    for (uint32_t rank = 0; rank < steps.size(); ++rank) {
      if (steps[rank] > step) continue;
      if (cut != nullptr) {
        cut->add_ranks(rank);
      } else {
        *deal.add_leftovers() = ElementAt(old, step * steps.size() + rank);
      }
    }
  }
  uint64_t index = fastest * StepSize(old);
  while (index < static_cast<uint64_t>(old.leftovers_size()))
    *deal.add_leftovers() = ElementAt(old, index++);
  deal.set_frontier(PositionOf(old, index));
  return absl::OkStatus();
}

}  // namespace

uint64_t PositionOf(const stored::Deal& deal, uint64_t index) {
  const auto count = static_cast<uint64_t>(deal.leftovers_size());
  return index < count ? deal.leftovers(static_cast<int>(index)).position()
                       : deal.frontier() + index - count;
}

std::pair<int64_t, int64_t> RowsOfRank(int64_t rows, int64_t rank, int64_t world_size) {
  const auto first_of = [&](int64_t one) {
    return one * (rows / world_size) + std::min(one, rows % world_size);
  };
  return {first_of(rank), first_of(rank + 1)};
}

absl::StatusOr<Origin> Resume(SavedStates saved, const stored::Deal& layout, uint32_t rank) {
  stored::SnapshotHead& head = saved.snapshot.head;
  WS_RETURN_IF_ERROR(CheckSound(head));
  WS_ASSIGN_OR_RETURN(const std::vector<uint64_t> steps, StepsByRank(saved));
  const stored::Deal old = head.deal();
  const bool has_ended = std::ranges::all_of(saved.positions, &IteratorPosition::has_ended);
  if (old.world_size() == layout.world_size() && old.split() == layout.split() &&
      old.drop_remainder() == layout.drop_remainder()) {
    // At the end, another rank may have had one more.
    return Origin{std::move(saved.snapshot), steps[rank] + (has_ended ? 1 : 0)};
  }
  stored::Deal& deal = *head.mutable_deal();
  deal.set_world_size(layout.world_size());
  deal.set_split(layout.split());
  deal.set_drop_remainder(layout.drop_remainder());
  deal.clear_leftovers();
  if (has_ended) {
    deal.set_frontier(kPastAnyEnd);  // The same from each rank's state, though their counts differ.
  } else {
    WS_RETURN_IF_ERROR(DealAnew(old, steps, deal));
  }
  head.set_step(0);
  return Origin{std::move(saved.snapshot)};
}

}  // namespace warmstore
