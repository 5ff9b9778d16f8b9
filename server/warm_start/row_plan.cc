#include "server/warm_start/row_plan.h"

#include <fmt/format.h>

namespace warmstore {

std::string TableLayout::Describe() const {
  std::string text = fmt::format("{} tokens", tokens);
  if (leading_rows > 0) text += fmt::format(" after {} leading rows", leading_rows);
  if (oov_buckets > 0) text += fmt::format(" and {} OOV buckets", oov_buckets);
  return text;
}

RowPlan RowPlan::Shifted(int64_t rows, int64_t shift) {
  const int64_t new_rows = std::max<int64_t>(0, rows + shift);
  RowPlan plan{{.tokens = rows, .rows = rows}, {.tokens = new_rows, .rows = new_rows}};
  plan.match.id_bytes.Resize(new_rows * sizeof(int64_t));
  int64_t old_row = -shift;
  for (int64_t& id : plan.match.id_bytes.As<int64_t>()) id = std::max<int64_t>(-1, old_row++);
  plan.match.num_matched = plan.match.num_kept = std::min(rows, new_rows);
  return plan;
}

void RowPlan::Count(bool one_heir, v1::TensorReport& report) const {
  const int64_t others =
      (keeps_leading_rows() ? after.leading_rows : 0) + (keeps_buckets() ? after.oov_buckets : 0);
  report.set_num_kept(others + (one_heir ? match.num_kept : match.num_matched));
  report.set_num_new(after.used_rows() - report.num_kept());
  report.set_num_dropped(std::min(before.used_rows(), before.rows) - others - match.num_kept);
  report.set_num_padding(after.rows - after.used_rows());
}

}  // namespace warmstore
