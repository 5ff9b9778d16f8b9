#include "server/warm_start/tensor_policy.h"

#include <algorithm>

#include "tensor/errors.h"

namespace warmstore {
namespace {

bool IsNamed(const IndexedAxis& weight, Naming naming) { return weight.tensor->naming == naming; }

bool IsMatrix(const IndexedAxis& weight) {
  return weight.tensor->shape.size() > 1 && !IsNamed(weight, Naming::kBias) &&
         !IsNamed(weight, Naming::kScale);
}

// Checkpoints store a tied head once, so an embedding is taken for one unless
// something speaks against it: sharing a row out would split its probability.
bool IsAlsoHead(const IndexedAxis& table, const Family& family) {
  if (table.tensor->has_head_alias) return true;
  if (family.config_ties_head) return *family.config_ties_head;
  const auto any_weight = [&](const auto& test) {
    return std::ranges::any_of(family.weights, test);
  };
  if (any_weight(
          [&](const auto& other) { return IsMatrix(other) && IsHead(other, family.weights); })) {
    return false;
  }
  return family.is_of_subwords ||
         any_weight([](const auto& other) { return IsNamed(other, Naming::kBias); });
}

absl::StatusOr<Fill> FillOfWeights(const Family& family) {
  if (family.options.has_initializer()) return Fill::kInitializer;
  switch (family.options.rule()) {
    case v1::ROW_RULE_AUTO:
      return family.is_of_subwords ? Fill::kSubwordMean : Fill::kMatchedNormal;
    case v1::ROW_RULE_MEAN:
      return Fill::kMean;
    case v1::ROW_RULE_MATCHED_NORMAL:
      return Fill::kMatchedNormal;
    case v1::ROW_RULE_SUBWORD_MEAN:
      if (family.is_of_subwords) return Fill::kSubwordMean;
      return InvalidArgument(
          "subword_mean needs two tokenizers, and one vocabulary is a plain list");
    default:
      return InvalidArgument("rule {} is unknown", static_cast<int>(family.options.rule()));
  }
}

absl::StatusOr<TensorPolicy> PolicyForWeight(const IndexedAxis& weight, const Family& family) {
  const bool is_accessory = family.weights.size() > 1 && !IsMatrix(weight);
  const bool is_scale = is_accessory && IsNamed(weight, Naming::kScale);
  const bool is_bias = is_accessory && IsNamed(weight, Naming::kBias);
  const bool is_head = IsMatrix(weight) && IsHead(weight, family.weights);
  const bool is_tied = !is_head && !is_bias && IsAlsoHead(weight, family);

  TensorPolicy policy;
  policy.role = is_tied ? "embedding and head" : "embedding";
  if (is_head) policy.role = "head";
  if (is_accessory) policy.role = is_scale ? "scale" : is_bias ? "bias" : "vector";

  RowPolicy& rows = policy.rows;
  rows.one_heir = is_head || is_bias || is_tied;
  rows.spare_rows = Fill::kMean;
  // A head's row of zeros can outscore every trained one.
  rows.padding = rows.one_heir || is_scale ? Fill::kMean : Fill::kZero;
  WS_ASSIGN_OR_RETURN(rows.new_rows, FillOfWeights(family));
  if (rows.new_rows == Fill::kInitializer) {
    rows.draws = family.options.initializer();
  } else {
    rows.draws.mutable_normal()->set_stddev(1);
  }
  rows.draws.set_seed(rows.draws.seed() + family.seed);

  // Noise suits neither a bias nor an integer, and a scale must fit the old rows' range.
  const bool is_random = rows.new_rows == Fill::kMatchedNormal ||
                         (rows.new_rows == Fill::kInitializer && !rows.draws.has_constant());
  const bool is_float = TraitsOf(weight.tensor->dtype).kind == NumberKind::kFloat;
  if (is_scale || (is_random && is_accessory) ||
      (rows.new_rows == Fill::kMatchedNormal && !is_float)) {
    rows.new_rows = Fill::kMean;
  }

  // A head that is tied but stored again must stay equal to its embedding.
  const auto twin = std::ranges::find_if(family.weights, [&](const IndexedAxis& other) {
    return family.config_ties_head.value_or(false) && other.tensor->shape == weight.tensor->shape;
  });
  rows.draws_key = (twin == family.weights.end() ? weight : *twin).tensor->name;
  return policy;
}

}  // namespace

absl::StatusOr<TensorPolicy> Family::PolicyFor(const IndexedAxis& member) const {
  const Slot slot = member.tensor->slot;
  if (slot == Slot::kNone) return PolicyForWeight(member, *this);

  const auto owner = std::ranges::find(weights, member.owner, &IndexedAxis::tensor);
  WS_ASSIGN_OR_RETURN(TensorPolicy policy,
                      PolicyForWeight(owner == weights.end() ? member : *owner, *this));
  // An average starts where its weight does, and so does a chosen tensor with no weight.
  if (slot == Slot::kAverage || (slot == Slot::kUnknown && weights.empty())) {
    policy.role = slot == Slot::kAverage ? "average" : policy.role;
    return policy;
  }
  Fill fill = Fill::kZeroIfSignedElseKeptMean;
  policy.role = "optimizer slot";
  if (slot != Slot::kUnknown) {
    fill = slot == Slot::kFirstMoment ? Fill::kZero : Fill::kKeptMean;
    policy.role = slot == Slot::kFirstMoment ? "first moment" : "second moment";
  }
  policy.rows.new_rows = policy.rows.spare_rows = policy.rows.padding = fill;
  return policy;
}

}  // namespace warmstore
