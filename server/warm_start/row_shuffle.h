#pragma once

#include <deque>
#include <span>

#include "storage/row_moves.h"
#include "storage/spool.h"
#include "tensor/errors.h"

namespace warmstore {

// Puts rows in another order, in bounded memory. Each is filed under the window
// of the result that it belongs to, and the windows are then sorted one by one,
// so a row is written and read once whatever the order.
class RowShuffle {
 public:
  // Borrows `moves`, which ascend by `from`, and fill each place of the result once.
  RowShuffle(const StoreFolder& folder, std::span<const RowMove> moves, size_t row_bytes);

  // Takes the next old rows.
  absl::Status Add(Bytes rows);

  // After the last Add, gives the result's next row, which is valid until the next call.
  absl::StatusOr<const std::byte*> Next() {
    if (next_in_window_ == window_.size()) [[unlikely]] {
      WS_RETURN_IF_ERROR(LoadWindow());
    }
    next_in_window_ += row_bytes_;
    return window_.data() + next_in_window_ - row_bytes_;
  }

 private:
  absl::Status LoadWindow();

  std::span<const RowMove> moves_;
  size_t row_bytes_;
  size_t window_rows_;
  int64_t rows_added_ = 0;
  std::deque<Spool> waiting_;  // For each window, records of a uint32 place and a row.
  Buffer window_;
  size_t next_in_window_ = 0;
};

}  // namespace warmstore
