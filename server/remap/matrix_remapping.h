// LoadAndRemapMatrix.
#pragma once

#include <optional>
#include <span>

#include "server/remap/initializer.h"
#include "storage/spool.h"
#include "storage/tensor_reader.h"
#include "tensor/missing_cells.h"
#include "warmstore_remap.pb.h"

namespace warmstore {

// The parts of a request that can be large.
struct MatrixMaps {
  std::span<const int64_t> row_remapping;
  std::span<const int64_t> col_remapping;
  Spool& initializing_values;
};

// A remapping that has been checked, and that can only fail on I/O. It reads the
// old tensor once, in stored order, and never holds the result.
class MatrixRemapping {
 public:
  // Reads none of the tensor's bytes. Borrows all its arguments.
  static absl::StatusOr<MatrixRemapping> Plan(TensorReader& tensor, const MatrixMaps& maps,
                                              const v1::LoadAndRemapMatrixRequest& options);

  const Shape& shape() const { return shape_; }

  absl::Status Run(RunSink& sink);

 private:
  MatrixRemapping(TensorReader& tensor, const MatrixMaps& maps,
                  const v1::LoadAndRemapMatrixRequest& options, Shape shape, int64_t width);

  absl::Status CheckRepeats() const;
  absl::Status ChooseSourceOfMissingCells();
  absl::Status SendMissingCells(RunSink& sink);

  TensorReader& tensor_;
  MatrixMaps maps_;
  const v1::LoadAndRemapMatrixRequest& options_;
  Shape shape_;
  bool holds_table_;
  RowMoves rows_;  // None if it does.
  RowMoves columns_;
  MissingCells missing_;
  std::optional<Initializer> initializer_;
};

}  // namespace warmstore
