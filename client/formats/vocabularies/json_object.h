#pragma once

#include <simdjson.h>

#include <string_view>

#include "absl/status/statusor.h"

namespace warmstore {

// Parses a file that holds one JSON object. The result lives as long as `parser`.
absl::StatusOr<simdjson::dom::object> ParseJsonObject(std::string_view contents,
                                                      simdjson::dom::parser& parser);

// The value if it is there and of type T, and otherwise `fallback`.
template <typename T>
T ValueOr(simdjson::simdjson_result<simdjson::dom::element> field, T fallback) {
  T value{};
  return field.get(value) == simdjson::SUCCESS ? value : fallback;
}

}  // namespace warmstore
