// A JSON object from token to id, alone in vocab.json or inside another file.
#pragma once

#include "client/formats/vocabularies/json_object.h"
#include "client/formats/vocabularies/tokenizer.h"

namespace warmstore {

absl::StatusOr<int64_t> IdOf(std::string_view token,
                             simdjson::simdjson_result<simdjson::dom::element> value);

absl::Status AddPieces(simdjson::dom::object ids, Tokenizer& tokenizer);

}  // namespace warmstore
