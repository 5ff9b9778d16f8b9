// Lines of a token's bytes in base64, a space and its id. Special tokens are not in the file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace warmstore {

struct RankedToken {
  std::string bytes;
  int64_t id;
};

std::optional<RankedToken> ParseTiktokenLine(std::string_view line);

}  // namespace warmstore
