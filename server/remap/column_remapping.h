#pragma once

#include <span>

#include "storage/tensor_reader.h"

namespace warmstore {

// Sends `rows` of a matrix to `sink` with their columns moved, and zeros in the
// columns that nothing moves to. Holds a bounded window of rows at a time, and
// at most `max_rows` of them if that is positive. Elements must be whole bytes.
absl::Status ReadRemappedColumns(TensorReader& matrix, std::span<const RowMove> rows,
                                 std::span<const RowMove> columns, int64_t new_width,
                                 int64_t max_rows, RunSink& sink);

}  // namespace warmstore
