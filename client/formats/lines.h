// Text files with one entry on each line. Errors name the line.
#pragma once

#include <string_view>

#include "tensor/string_column.h"

namespace warmstore {

// Refuses what is not UTF-8 text, whose tokens would silently match nothing.
absl::Status CheckIsText(std::string_view contents);

// Splits at LF alone, dropping a byte-order mark, the CR of CRLF, and blank
// lines at the end. Any other blank line or CR leaves the later ids in doubt,
// and is refused.
absl::StatusOr<StringColumn> SplitLines(Buffer contents);

}  // namespace warmstore
