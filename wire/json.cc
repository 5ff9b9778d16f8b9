#include "wire/json.h"

#include <optional>
#include <set>

#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<Json> ParseJsonObject(std::string_view text, bool allow_repeated_keys) {
  constexpr int kDeepest = 64;
  bool is_too_deep = false;
  std::vector<std::set<std::string>> keys(kDeepest + 2);  // Of the open object at each depth.
  std::optional<std::string> repeated;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& part) {
    is_too_deep |= depth > kDeepest;
    if (is_too_deep || allow_repeated_keys) return !is_too_deep;
    if (event == Json::parse_event_t::object_start) keys[depth + 1].clear();
    if (event == Json::parse_event_t::key && !keys[depth].insert(part.get<std::string>()).second) {
      repeated = part.get<std::string>();
    }
    return true;
  };
  try {
    Json json = Json::parse(text, check);
    if (repeated) return InvalidArgument("the key {} stands twice", Quoted(*repeated));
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
