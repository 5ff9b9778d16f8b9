// Lines of a token, a tab and a number. The line gives the id; the number is not used.
#pragma once

#include <optional>
#include <string_view>

namespace warmstore {

struct CountedToken {
  std::string_view token;
  double count;
};

// Gives nothing if the line's second column is not a number.
std::optional<CountedToken> ParseCountLine(std::string_view line);

}  // namespace warmstore
