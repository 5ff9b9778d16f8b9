#include "server/warm_start/new_rows.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "tensor/errors.h"
#include "tensor/number_codec.h"

namespace warmstore {
namespace {

constexpr size_t kDecodedAtOnce = 4096;
constexpr double kLeastAccumulator = 1e-7;  // Even float16 holds it.

bool UsesStatistics(Fill fill) { return fill != Fill::kZero && fill != Fill::kInitializer; }

std::string Describe(const v1::Initializer& draws) {
  if (draws.has_constant()) {
    return draws.constant() == 0 ? "zeros" : fmt::format("constant {}", draws.constant());
  }
  if (draws.has_uniform()) {
    return fmt::format("uniform({}, {})", draws.uniform().minval(), draws.uniform().maxval());
  }
  const auto& normal = draws.has_normal() ? draws.normal() : draws.truncated_normal();
  return fmt::format("{}normal(mean {}, stddev {})", draws.has_normal() ? "" : "truncated_",
                     normal.mean(), normal.stddev());
}

}  // namespace

std::string RowPolicy::DescribeNewRows() const {
  switch (new_rows) {
    case Fill::kZero:
      return "zeros";
    case Fill::kInitializer:
      return Describe(draws);
    case Fill::kMean:
      return "mean";
    case Fill::kSubwordMean:
      return "subword_mean";
    case Fill::kMatchedNormal:
      return "matched_normal";
    case Fill::kKeptMean:
      return "mean of the kept rows";
    case Fill::kZeroIfSignedElseKeptMean:
      break;
  }
  return "zeros if it has negative values, else mean of the kept rows";
}

absl::StatusOr<NewRows> NewRows::Create(const RowPlan& plan, const RowPolicy& policy, DType dtype,
                                        size_t width) {
  NewRows rows(plan, policy, dtype, width);
  if (policy.new_rows == Fill::kInitializer || policy.new_rows == Fill::kMatchedNormal) {
    WS_ASSIGN_OR_RETURN(rows.initializer_,
                        Initializer::Create(policy.draws, policy.draws_key, dtype));
  }
  const NumberKind kind = TraitsOf(dtype).kind;
  if (rows.needs_statistics_ && (kind == NumberKind::kNone || kind == NumberKind::kComplex)) {
    return InvalidArgument("rows of {} have no mean; initialize the new ones with zeros",
                           NameOf(dtype));
  }
  return rows;
}

NewRows::NewRows(const RowPlan& plan, const RowPolicy& policy, DType dtype, size_t width)
    : plan_(plan),
      policy_(policy),
      dtype_(dtype),
      width_(width),
      row_bytes_(width * TraitsOf(dtype).bits / 8),
      only_kept_rows_count_(policy.new_rows >= Fill::kKeptMean),
      made_(width) {
  v1::TensorReport counts;
  plan.Count(/*one_heir=*/false, counts);
  const bool has_spare_rows = policy.one_heir && plan.match.num_matched > plan.match.num_kept;
  needs_statistics_ = (counts.num_new() > 0 && UsesStatistics(policy.new_rows)) ||
                      (has_spare_rows && UsesStatistics(policy.spare_rows)) ||
                      (counts.num_padding() > 0 && UsesStatistics(policy.padding));
}

void NewRows::Start(int64_t first_column) {
  first_column_ = first_column;
  count_ = 0;
  is_summed_up_ = false;
  mean_.assign(width_, 0);
  spread_.assign(width_, 0);
}

void NewRows::Observe(int64_t first_row, Bytes rows) {
  if (!needs_statistics_) return;
  const size_t batch_bytes = std::max<size_t>(1, kDecodedAtOnce / width_) * row_bytes_;
  const int64_t tokens = plan_.before.tokens;
  int64_t token = first_row - plan_.before.leading_rows;
  for (; !rows.empty(); rows = rows.subspan(std::min(batch_bytes, rows.size()))) {
    decoded_.resize(std::min(batch_bytes, rows.size()) / row_bytes_ * width_);
    DecodeNumbers(rows, dtype_, decoded_);
    for (size_t start = 0; start < decoded_.size(); start += width_, ++token) {
      if (token < 0 || token >= tokens) continue;
      const std::span<const double> row(&decoded_[start], width_);
      double not_finite = 0;
      double negative = 0;
      for (const double value : row) {
        not_finite = std::abs(value) <= DBL_MAX ? not_finite : 1;
        negative = value < 0 ? 1 : negative;
      }
      has_negative_ |= negative != 0;
      if (not_finite != 0 || (only_kept_rows_count_ && !plan_.match.is_kept[token])) continue;
      for (size_t i = 0; i < width_; ++i) {
        mean_[i] += row[i];
        spread_[i] += row[i] * row[i];
      }
      ++count_;
    }
  }
}

void NewRows::SumUp() {
  is_summed_up_ = true;
  const auto count = static_cast<double>(std::max<int64_t>(count_, 1));
  for (size_t i = 0; i < width_; ++i) {
    mean_[i] /= count;
    spread_[i] = std::sqrt(std::max(0.0, spread_[i] / count - mean_[i] * mean_[i]));
  }
  if (only_kept_rows_count_) {
    // An accumulator of zero makes the first step huge, or NaN.
    const double overall = std::reduce(mean_.begin(), mean_.end()) / static_cast<double>(width_);
    std::ranges::replace(
        mean_, 0.0,
        overall > 0 || policy_.new_rows != Fill::kKeptMean ? overall : kLeastAccumulator);
  }
  encoded_mean_.resize(row_bytes_);
  EncodeNumbers(mean_, dtype_, encoded_mean_);
}

void NewRows::AddPiece(const std::byte* row) {
  decoded_.resize(width_);
  DecodeNumbers({row, row_bytes_}, dtype_, decoded_);
  if (pieces_++ == 0) std::ranges::fill(made_, 0);
  for (size_t i = 0; i < width_; ++i) made_[i] += decoded_[i];
}

void NewRows::Make(int64_t row, int64_t source, MutableBytes out) {
  Fill fill = source == RowPlan::kSpare ? policy_.spare_rows : policy_.padding;
  if (source == RowPlan::kNew) fill = policy_.new_rows;
  if (UsesStatistics(fill) && !is_summed_up_) SumUp();

  if (fill == Fill::kZero || (fill == Fill::kZeroIfSignedElseKeptMean && has_negative_)) {
    std::ranges::fill(out, std::byte{0});
  } else if (fill == Fill::kInitializer) {
    initializer_->Fill(row, first_column_, out);
  } else if (fill == Fill::kMatchedNormal) {
    initializer_->Draw(row, first_column_, made_);
    for (size_t i = 0; i < width_; ++i) made_[i] = mean_[i] + spread_[i] * made_[i];
    EncodeNumbers(made_, dtype_, out);
  } else if (const int pieces = std::exchange(pieces_, 0); pieces > 0) {
    for (double& value : made_) value /= pieces;
    EncodeNumbers(made_, dtype_, out);
  } else {
    CopyBytes(encoded_mean_, out.data());
  }
}

}  // namespace warmstore
