#include "client/formats/vocabularies/vocab_json.h"

#include "client/formats/vocabularies/readers.h"
#include "tensor/errors.h"

namespace warmstore {

namespace dom = simdjson::dom;

absl::StatusOr<int64_t> IdOf(std::string_view token,
                             simdjson::simdjson_result<dom::element> value) {
  int64_t id = 0;
  if (value.get(id) == simdjson::SUCCESS) return id;
  return InvalidArgument("the id of token {} is not an integer. Is this file a vocabulary?",
                         Quoted(token));
}

absl::Status AddPieces(dom::object ids, Tokenizer& tokenizer) {
  for (dom::key_value_pair field : ids) {
    WS_ASSIGN_OR_RETURN(const int64_t id, IdOf(field.key, dom::element(field.value)));
    WS_RETURN_IF_ERROR(tokenizer.AddPiece(id, field.key));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tokenizer> ParseVocabJson(Buffer contents) {
  dom::parser parser;
  WS_ASSIGN_OR_RETURN(const dom::object ids, ParseJsonObject(AsText(AsBytes(contents)), parser));
  Tokenizer tokenizer;
  WS_RETURN_IF_ERROR(AddPieces(ids, tokenizer));
  tokenizer.notation = tokenizer.InferredNotation();
  tokenizer.is_word_list = !tokenizer.notation.MarksWords();
  return tokenizer;
}

}  // namespace warmstore
