// Remaps a table of short rows, which costs less to hold whole than its rows cost to sort.
#pragma once

#include "storage/tensor_reader.h"

namespace warmstore {

// Whether `rows`, which are in range, use most of such a table and none of its rows twice. It is
// then no larger than the server's window, or than 24 bytes for each of `rows`.
bool IsBetterHeld(const TensorReader& table, std::span<const int64_t> rows, int64_t max_rows);

// Writes the result in order, with zeros for missing rows.
absl::Status RemapHeldTable(TensorReader& table, std::span<const int64_t> rows, RunSink& sink);

}  // namespace warmstore
