#include "tensor/missing_cells.h"

#include <algorithm>

namespace warmstore {

MissingCells::MissingCells(std::span<const int64_t> row_remapping,
                           std::span<const int64_t> col_remapping, int64_t width)
    : row_remapping_(row_remapping), width_(width) {
  for (int64_t column = 0; column < std::ssize(col_remapping); ++column) {
    if (col_remapping[column] >= 0) continue;
    if (column == 0 || col_remapping[column - 1] >= 0) column_gaps_.push_back({column, 0});
    ++column_gaps_.back().count;
  }
}

int64_t MissingCells::Count() const {
  const int64_t rows = std::ranges::count_if(row_remapping_, [](int64_t id) { return id < 0; });
  int64_t columns = 0;
  for (const Gap& gap : column_gaps_) columns += gap.count;
  return rows * width_ + (std::ssize(row_remapping_) - rows) * columns;
}

absl::Status MissingCells::Fill(Bytes values, DType dtype, MutableBytes matrix) const {
  const int64_t bits = TraitsOf(dtype).bits;
  if (std::ssize(values) * 8 != Count() * bits ||
      std::ssize(matrix) * 8 != std::ssize(row_remapping_) * width_ * bits) {
    return InvalidArgument("the initial values do not fit the missing cells");
  }
  return ForEachRun([&](int64_t row, int64_t column, int64_t count) {
    CopyBytes(values.first(count * bits / 8), matrix.data() + (row * width_ + column) * bits / 8);
    values = values.subspan(count * bits / 8);
    return absl::OkStatus();
  });
}

}  // namespace warmstore
