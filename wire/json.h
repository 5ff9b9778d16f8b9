// JSON that people write and read, with its keys kept in order.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace warmstore {

using Json = nlohmann::ordered_json;

// Returns INVALID_ARGUMENT, naming the place, for anything else.
absl::StatusOr<Json> ParseJsonObject(std::string_view text, bool allow_repeated_keys = true);

// On one line, unless `indent` is given. Bytes that are not UTF-8 become U+FFFD.
std::string ToText(const Json& json, int indent = -1);

}  // namespace warmstore
