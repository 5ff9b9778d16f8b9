// Text files with one entry on each line. Errors name the line.
#pragma once

#include <cstdint>
#include <string_view>

#include "tensor/string_column.h"

namespace warmstore {

inline std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

// Refuses what is not UTF-8 text, whose tokens would silently match nothing.
// `other_remedy` ends the message.
absl::Status CheckIsText(std::string_view contents, std::string_view other_remedy = "");

// What to do with a CR that is not at the end of its line.
enum class InnerReturns : uint8_t { kRefuse, kKeep };

// Splits at LF alone, dropping a byte-order mark, the CR of CRLF, and blank
// lines at the end. Any other blank line or CR leaves the later ids in doubt,
// and is refused.
absl::StatusOr<StringColumn> SplitLines(Buffer contents,
                                        InnerReturns returns = InnerReturns::kRefuse);

// CheckIsText, then SplitLines, for formats in which a line of only spaces and
// tabs cannot be an entry. At the end of the file, such lines count as blank.
absl::StatusOr<StringColumn> SplitTextLines(Buffer contents,
                                            InnerReturns returns = InnerReturns::kRefuse);

}  // namespace warmstore
