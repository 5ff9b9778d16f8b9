#include "pipeline/stages/batcher.h"

#include <algorithm>

#include "pipeline/values/stacking.h"

namespace warmstore::pipeline {

Batcher::Batcher(const Site& site, Mode mode) {
  for (const Spec& spec : site.Input(0).leaves) {
    Plan& plan = plans_.emplace_back(Plan{spec});
    if (mode == Mode::kPad) PlanPadding(site, plans_.size() - 1);
    if (mode != Mode::kPad && spec.is_ragged_row) plan.new_ragged_rank = 1;
    if (mode != Mode::kRagged || spec.kind != Kind::kDense || !spec.shape) continue;
    for (int axis = 0; axis < std::ssize(*spec.shape); ++axis) {
      if ((*spec.shape)[axis] == kUnknownLength) plan.new_ragged_rank = axis + 1;
    }
  }
}

void Batcher::PlanPadding(const Site& site, size_t leaf) {
  Plan& plan = plans_[leaf];
  Spec& spec = plan.spec;
  if (spec.kind != Kind::kDense)
    Refuse("leaf {} is {}, which cannot be padded; batch it without padding", leaf,
           spec.Describe());
  plan.padding = ZeroOf(spec.dtype);
  if (const int64_t input = site.Int(fmt::format("padding{}", leaf)))
    plan.padding = site.Scalar(input, spec.dtype, fmt::format("the padding of leaf {}", leaf));
  // The rank comes first, so that a scalar's shape differs from none.
  const std::vector<int64_t>& given = site.attribute(fmt::format("shape{}", leaf)).ints;
  if (given.empty()) return;
  const Shape padded(given.begin() + 1, given.end());
  bool fits = (!spec.shape || spec.shape->size() == padded.size()) &&
              std::ranges::min(given) >= kUnknownLength;
  for (size_t axis = 0; fits && spec.shape && axis < padded.size(); ++axis) {
    fits = padded[axis] == kUnknownLength || padded[axis] >= (*spec.shape)[axis];
  }
  if (!fits)
    Refuse("leaf {} is {}, and cannot be padded to {}", leaf, spec.Describe(), ToString(padded));
  spec.shape = padded;
}

Specs Batcher::SpecsFor(int64_t size) const {
  Specs specs;
  for (const Plan& plan : plans_) {
    Spec& spec = specs.emplace_back(plan.spec.WithFirstAxis(size));
    if (plan.new_ragged_rank == 0) continue;
    spec.kind = Kind::kRagged;
    spec.ragged_rank = plan.new_ragged_rank;
  }
  return specs;
}

Element Batcher::Batch(std::span<const Element> elements, int64_t length) const {
  Element batch;
  for (const Plan& plan : plans_) {
    const size_t leaf = batch.size();
    if (plan.padding) {
      PartialShape shape = plan.spec.shape;
      if (shape) std::ranges::replace(*shape, kUnknownLength, length);
      batch.emplace_back(StackPadded(elements, leaf, shape, *plan.padding));
    } else {
      batch.push_back(plan.new_ragged_rank > 0 ? StackAsRagged(elements, leaf, plan.new_ragged_rank)
                                               : Stack(elements, leaf, plan.spec.kind));
    }
  }
  return batch;
}

}  // namespace warmstore::pipeline
