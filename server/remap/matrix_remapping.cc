#include "server/remap/matrix_remapping.h"

#include <algorithm>

#include "server/remap/column_remapping.h"
#include "server/remap/held_table.h"

namespace warmstore {
namespace {

absl::Status CheckKind(const TensorReader& tensor, bool remaps_columns) {
  if (!IsFixedWidth(tensor.dtype())) {
    return InvalidArgument("{} is {}, and only fixed-width dtypes can be remapped; gather its rows",
                           tensor.Label(), NameOf(tensor.dtype()));
  }
  if (tensor.shape().empty()) {
    return InvalidArgument("{} is a scalar, and has no rows to remap", tensor.Label());
  }
  if (remaps_columns && tensor.shape().size() != 2) {
    return InvalidArgument("col_remapping needs a tensor of rank 2, but {} has shape {}",
                           tensor.Label(), ToString(tensor.shape()));
  }
  if (remaps_columns && IsPacked(tensor.dtype())) {
    return InvalidArgument("{} is bit-packed, so its columns cannot move", tensor.Label());
  }
  return absl::OkStatus();
}

absl::Status CheckRange(const TensorReader& tensor, size_t axis, std::span<const int64_t> map) {
  if (map.empty()) return absl::OkStatus();
  const int64_t length = tensor.shape()[axis];
  const auto bad = std::ranges::find_if(map, [length](int64_t id) { return id >= length; });
  if (bad == map.end()) return absl::OkStatus();
  return InvalidArgument(
      "{}_remapping[{}] is {}, but {} has {} {}. Is the old vocabulary the one this model was "
      "trained with?",
      axis == 0 ? "row" : "col", bad - map.begin(), *bad, tensor.Label(), length,
      axis == 0 ? "rows" : "columns");
}

absl::Status CheckUsedOnce(std::span<const RowMove> moves, std::string_view noun) {
  const auto repeat = std::ranges::adjacent_find(moves, {}, &RowMove::from);
  if (repeat == moves.end()) return absl::OkStatus();
  return Unimplemented(
      "old {0} {1} is used for both new {0}s {2} and {3}; set allow_repeats if "
      "that is meant",
      noun, repeat->from, repeat[0].to, repeat[1].to);
}

}  // namespace

absl::StatusOr<MatrixRemapping> MatrixRemapping::Plan(
    TensorReader& tensor, const MatrixMaps& maps, const v1::LoadAndRemapMatrixRequest& options) {
  WS_RETURN_IF_ERROR(CheckKind(tensor, !maps.col_remapping.empty()));
  Shape shape = tensor.shape();
  shape[0] = std::ssize(maps.row_remapping);
  if (!maps.col_remapping.empty()) shape[1] = std::ssize(maps.col_remapping);
  WS_RETURN_IF_ERROR(CheckShape(shape));
  const int64_t width = NumElements(Box::Whole(shape).WithinRow().size);
  WS_RETURN_IF_ERROR(Annotate(ByteSize(tensor.dtype(), width).status(), tensor.Label()));
  if (options.has_num_rows() && options.num_rows() != shape[0]) {
    return InvalidArgument("num_rows is {}, but row_remapping has {} entries", options.num_rows(),
                           shape[0]);
  }
  if (options.has_num_cols() && options.num_cols() != width) {
    return InvalidArgument("num_cols is {}, but {} has {} columns", options.num_cols(),
                           maps.col_remapping.empty() ? tensor.Label() : "col_remapping", width);
  }
  WS_RETURN_IF_ERROR(CheckRange(tensor, 0, maps.row_remapping));
  WS_RETURN_IF_ERROR(CheckRange(tensor, 1, maps.col_remapping));

  MatrixRemapping plan(tensor, maps, options, shape, width);
  WS_RETURN_IF_ERROR(plan.CheckRepeats());
  WS_RETURN_IF_ERROR(plan.ChooseSourceOfMissingCells());
  return plan;
}

MatrixRemapping::MatrixRemapping(TensorReader& tensor, const MatrixMaps& maps,
                                 const v1::LoadAndRemapMatrixRequest& options, Shape shape,
                                 int64_t width)
    : tensor_(tensor),
      maps_(maps),
      options_(options),
      shape_(std::move(shape)),
      holds_table_(maps.col_remapping.empty() &&
                   IsBetterHeld(tensor, maps.row_remapping, options.max_rows_in_memory())),
      rows_(holds_table_ ? std::span<const int64_t>() : maps.row_remapping),
      columns_(maps.col_remapping),
      missing_(maps.row_remapping, maps.col_remapping, width) {}

absl::Status MatrixRemapping::CheckRepeats() const {
  if (options_.allow_repeats()) return absl::OkStatus();
  WS_RETURN_IF_ERROR(CheckUsedOnce(rows_.sorted(), "row"));
  return CheckUsedOnce(columns_.sorted(), "column");
}

absl::Status MatrixRemapping::ChooseSourceOfMissingCells() {
  const uint64_t sent_bytes = maps_.initializing_values.size();
  if (std::ranges::count(std::array{sent_bytes > 0, options_.has_num_withheld_values(),
                                    options_.has_initializer()},
                         true) > 1) {
    return InvalidArgument("give initializing_values or an initializer, not both");
  }
  if (options_.has_initializer()) {
    if (options_.new_row_offset() < 0 || options_.new_row_offset() > kMaxElements) {
      return InvalidArgument("new_row_offset {} is not a row", options_.new_row_offset());
    }
    WS_ASSIGN_OR_RETURN(initializer_, Initializer::Create(options_.initializer(),
                                                          tensor_.info().name(), tensor_.dtype()));
    return absl::OkStatus();
  }
  const int bits = TraitsOf(tensor_.dtype()).bits;
  if (sent_bytes * 8 % bits != 0) {
    return InvalidArgument("initializing_values has {} bytes, which is no whole number of {}",
                           sent_bytes, NameOf(tensor_.dtype()));
  }
  const int64_t given =
      options_.num_withheld_values() + static_cast<int64_t>(sent_bytes * 8 / bits);
  const int64_t needed = missing_.Count();
  if (given == needed) return absl::OkStatus();
  return InvalidArgument(
      "the result has {} missing cells, but initializing_values has {}; give one for each, or an "
      "initializer",
      needed, given);
}

absl::Status MatrixRemapping::Run(RunSink& sink) {
  tensor_.LimitReadsToRows(options_.max_rows_in_memory());
  if (holds_table_) {
    WS_RETURN_IF_ERROR(RemapHeldTable(tensor_, maps_.row_remapping, sink));
  } else if (maps_.col_remapping.empty()) {
    WS_RETURN_IF_ERROR(
        tensor_.ReadRows(rows_.sorted(), Box::Whole(tensor_.shape()).WithinRow(), sink));
  } else {
    WS_RETURN_IF_ERROR(ReadRemappedColumns(tensor_, rows_.sorted(), columns_.sorted(), shape_[1],
                                           options_.max_rows_in_memory(), sink));
  }
  // Last, because they overwrite the zeros that stood in for missing cells.
  return options_.has_num_withheld_values() ? absl::OkStatus() : SendMissingCells(sink);
}

absl::Status MatrixRemapping::SendMissingCells(RunSink& sink) {
  const int64_t bits = TraitsOf(tensor_.dtype()).bits;
  constexpr int64_t kCellsPerLoan = kMaxLoanBytes / 16;
  return missing_.ForEachRun([&](int64_t row, int64_t column, int64_t count) {
    for (const int64_t end = column + count; column < end; column += kCellsPerLoan) {
      WS_ASSIGN_OR_RETURN(const MutableBytes room,
                          sink.Place((row * missing_.width() + column) * bits / 8,
                                     std::min(kCellsPerLoan, end - column) * bits / 8));
      if (initializer_) {
        initializer_->Fill(options_.new_row_offset() + row, column, room);
      } else {
        WS_RETURN_IF_ERROR(maps_.initializing_values.Read(room));
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace warmstore
