#include "server/dataset/dealer.h"

#include "pipeline/values/stacking.h"

namespace warmstore {
namespace {

using pipeline::Element;

constexpr std::chrono::milliseconds kLeastWork(2);
// Taking a snapshot, and sending it to one rank, each take about half a nanosecond a
// byte. This keeps them to a sixteenth of the work, and a restore's replay in proportion.
constexpr std::chrono::nanoseconds kWorkForEachByte(8);

Element RowsLeft(Element batch, const pipeline::Specs& specs, const stored::Leftover::Cut& cut) {
  const pipeline::Rows rows(std::move(batch), specs);
  std::vector<int64_t> left;
  for (const uint32_t rank : cut.ranks()) {
    for (auto [row, end] = RowsOfRank(rows.size(), rank, cut.world_size()); row < end; ++row)
      left.push_back(row);
  }
  return rows.Take(left);
}

}  // namespace

absl::Status Dealer::Start() {
  snapshot_bytes_ = at_.head.ByteSizeLong() + at_.pipeline_state.size();
  return pipeline_->Start(std::exchange(at_.pipeline_state, {}));
}

absl::StatusOr<bool> Dealer::Next(Step& step) {
  WS_RETURN_IF_ERROR(failure_);
  SnapshotIfDue(step.snapshot);
  step.bytes = sizeof step + step.snapshot.size();
  const auto start = std::chrono::steady_clock::now();
  const uint64_t size = StepSize(deal());
  while (step.elements.size() < size) {
    const uint64_t index = at_.head.step() * size + step.elements.size();
    const absl::StatusOr<bool> is_drawn = Draw(index, step.elements.emplace_back());
    if (!is_drawn.value_or(false)) {
      failure_ = is_drawn.status();
      step.elements.pop_back();
      if (step.elements.empty() || deal().drop_remainder()) return is_drawn;
      break;
    }
    step.bytes += SizeOf(step.elements.back());
  }
  at_.head.set_step(at_.head.step() + 1);
  work_since_snapshot_ += std::chrono::steady_clock::now() - start;
  return true;
}

absl::StatusOr<bool> Dealer::Draw(uint64_t index, Element& element) {
  do {
    WS_ASSIGN_OR_RETURN(const bool has_next, pipeline_->Next(element));
    if (!has_next) return false;
    at_.head.set_position(at_.head.position() + 1);
  } while (at_.head.position() <= PositionOf(deal(), index));
  if (index >= static_cast<uint64_t>(deal().leftovers_size())) return true;
  return pipeline::Caught([&] {
    for (const stored::Leftover::Cut& cut : deal().leftovers(static_cast<int>(index)).cuts()) {
      element = RowsLeft(std::move(element), pipeline_->type().leaves, cut);
    }
    return true;
  });
}

void Dealer::SnapshotIfDue(std::string& snapshot) {
  const size_t bytes = std::max(snapshot_bytes_, pipeline_->EstimateStateSize());
  const auto work =
      kLeastWork + kWorkForEachByte * static_cast<int64_t>(bytes * (1 + deal().world_size()));
  if (work_since_snapshot_ < spacing_ * work) return;
  work_since_snapshot_ = {};
  snapshot = EncodeHead(at_.head);
  if (!pipeline_->Save(snapshot)) snapshot.clear();
  snapshot_bytes_ = snapshot.size();
}

}  // namespace warmstore
