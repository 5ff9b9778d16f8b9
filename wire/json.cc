#include "wire/json.h"

#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<Json> ParseJsonObject(std::string_view text) {
  constexpr int kDeepest = 64;
  bool is_too_deep = false;
  const auto check_depth = [&](int depth, Json::parse_event_t, const Json&) {
    is_too_deep |= depth > kDeepest;
    return !is_too_deep;
  };
  try {
    Json json = Json::parse(text, check_depth);
    if (json.is_object() && !is_too_deep) return json;
    return InvalidArgument("it is not a JSON object of at most {} levels", kDeepest);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    return InvalidArgument("it is not JSON: {}", Escaped(reason.substr(reason.find(' ') + 1, 200)));
  }
}

std::string ToText(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace warmstore
