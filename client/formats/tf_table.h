// TensorFlow's sorted tables, which are LevelDB's.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "client/formats/input_file.h"

namespace warmstore {

using TableVisitor = absl::FunctionRef<absl::Status(std::string_view key, std::string_view value)>;

// Visits the rows in order, and stops at the first error. Returns DATA_LOSS if
// the table is damaged, in which case rows may have been skipped.
absl::Status ForEachTableRow(const InputFile& file, TableVisitor visit);

// Writes an uncompressed table, as TensorFlow does.
absl::Status WriteTable(const std::map<std::string, std::string>& rows, ByteSink& sink);

// Whether `file` is a V1 checkpoint: a table that holds the tensors themselves.
bool IsTfV1Table(const InputFile& file);

}  // namespace warmstore
