#include "client/formats/vocabularies/json_object.h"

#include "client/formats/lines.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<simdjson::dom::object> ParseJsonObject(std::string_view contents,
                                                      simdjson::dom::parser& parser) {
  WS_RETURN_IF_ERROR(CheckIsText(contents));
  contents = WithoutByteOrderMark(contents);
  if (contents.empty()) return InvalidArgument("the file is empty");
  simdjson::dom::element root;
  if (const simdjson::error_code error = parser.parse(contents.data(), contents.size()).get(root)) {
    return InvalidArgument("it is not valid JSON, or is cut off ({})",
                           simdjson::error_message(error));
  }
  simdjson::dom::object object;
  if (root.get(object) != simdjson::SUCCESS) {
    return InvalidArgument("it is JSON, but not an object such as {{\"token\": 0}}");
  }
  return object;
}

}  // namespace warmstore
