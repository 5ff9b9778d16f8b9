#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tensor/bytes.h"
#include "tensor/dtype.h"
#include "tensor/errors.h"

namespace warmstore {

// The cells of a remapped matrix that have no old value, because their row's or
// their column's old id is negative. Borrows the row map.
class MissingCells {
 public:
  // An empty column map keeps all `width` columns. Any other is `width` long.
  MissingCells(std::span<const int64_t> row_remapping, std::span<const int64_t> col_remapping,
               int64_t width);

  int64_t Count() const;
  int64_t width() const { return width_; }

  // Copies `values`, one for each missing cell, into the whole `matrix`.
  absl::Status Fill(Bytes values, DType dtype, MutableBytes matrix) const;

  // Calls `visit(row, first_column, count)` in row-major order, and stops at the
  // first error that it returns.
  template <typename Visit>
  absl::Status ForEachRun(const Visit& visit) const {
    for (int64_t row = 0; row < std::ssize(row_remapping_); ++row) {
      if (row_remapping_[row] < 0) {
        WS_RETURN_IF_ERROR(visit(row, 0, width_));
        continue;
      }
      for (const Gap& gap : column_gaps_) WS_RETURN_IF_ERROR(visit(row, gap.first, gap.count));
    }
    return absl::OkStatus();
  }

 private:
  struct Gap {
    int64_t first;
    int64_t count;
  };

  std::span<const int64_t> row_remapping_;
  std::vector<Gap> column_gaps_;
  int64_t width_;
};

}  // namespace warmstore
