// The tokenizer.json of Hugging Face's tokenizers library.
#include "client/formats/vocabularies/readers.h"
#include "client/formats/vocabularies/vocab_json.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

namespace dom = simdjson::dom;
using Field = simdjson::simdjson_result<dom::element>;

std::string_view TextOf(Field field) { return ValueOr<std::string_view>(field, ""); }

absl::Status AddUnigramPieces(dom::array pieces, int64_t unknown_id, Tokenizer& tokenizer) {
  for (const dom::element piece : pieces) {
    const int64_t id = tokenizer.exclusive_max_id();
    std::string_view spelling;
    if (piece.at(0).get(spelling) != simdjson::SUCCESS) {
      return InvalidArgument("model.vocab[{}] is not a token and its score", id);
    }
    WS_RETURN_IF_ERROR(tokenizer.AddPiece(id, spelling));
    if (id == unknown_id) tokenizer.SetRole("unk", spelling);
  }
  return absl::OkStatus();
}

// Goes by the model's fields, since older files do not give its type.
absl::Status ReadModel(Field model, Tokenizer& tokenizer) {
  Notation& notation = tokenizer.notation;
  notation.byte_fallback = ValueOr(model["byte_fallback"], false);
  notation.word_end = TextOf(model["end_of_word_suffix"]);
  notation.continuation = TextOf(model["continuing_subword_prefix"]);
  notation.starts_words = !notation.continuation.empty();
  if (const std::string_view unknown = TextOf(model["unk_token"]); !unknown.empty()) {
    tokenizer.SetRole("unk", unknown);
  }
  if (dom::object ids; model["vocab"].get(ids) == simdjson::SUCCESS) {
    return AddPieces(ids, tokenizer);
  }
  if (dom::array pieces; model["vocab"].get(pieces) == simdjson::SUCCESS) {
    return AddUnigramPieces(pieces, ValueOr<int64_t>(model["unk_id"], -1), tokenizer);
  }
  return InvalidArgument("it has no model.vocab. Is it a tokenizer.json?");
}

// Looks through a normalizer, pre-tokenizer or decoder. The parser bounds the depth.
void ReadStep(Field step, Notation& notation) {
  const std::string_view type = TextOf(step["type"]);
  if (type == "ByteLevel") notation.byte_level = true;
  if (type == "ByteFallback") notation.byte_fallback = true;
  if (type == "Metaspace") notation.space = TextOf(step["replacement"]);
  if (type == "Replace" && TextOf(step["content"]) == kSentencePieceSpace) {
    notation.space = kSentencePieceSpace;
  }
  for (const std::string_view key : {"normalizers", "pretokenizers", "decoders"}) {
    if (dom::array steps; step[key].get(steps) == simdjson::SUCCESS) {
      for (dom::element inner : steps) ReadStep(dom::element(inner), notation);
    }
  }
}

absl::Status ReadAddedTokens(dom::array added_tokens, Tokenizer& tokenizer) {
  for (const dom::element added : added_tokens) {
    std::string_view spelling;
    if (added["content"].get(spelling) != simdjson::SUCCESS) {
      return InvalidArgument("one of added_tokens has no \"content\"");
    }
    WS_ASSIGN_OR_RETURN(const int64_t id, IdOf(spelling, added["id"]));
    // The library closes such a gap, so the model may have been trained with either id.
    if (id > tokenizer.exclusive_max_id()) {
      return InvalidArgument(
          "added token {} has id {}, but the tokenizers library would give it {}; load the "
          "tokenizer there and save it again",
          Quoted(spelling), id, tokenizer.exclusive_max_id());
    }
    const bool special = ValueOr(added["special"], false);
    tokenizer.lists_special_tokens |= special;
    WS_RETURN_IF_ERROR(tokenizer.AddLiteral(id, spelling, special));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tokenizer> ParseTokenizerJson(Buffer contents) {
  dom::parser parser;
  WS_ASSIGN_OR_RETURN(const dom::object root, ParseJsonObject(AsText(AsBytes(contents)), parser));
  Tokenizer tokenizer;
  WS_RETURN_IF_ERROR(ReadModel(root["model"], tokenizer));
  for (const std::string_view key : {"normalizer", "pre_tokenizer", "decoder"}) {
    ReadStep(root[key], tokenizer.notation);
  }
  if (!tokenizer.notation.MarksWords()) {
    const bool byte_fallback = tokenizer.notation.byte_fallback;
    tokenizer.notation = tokenizer.InferredNotation();
    tokenizer.notation.byte_fallback = byte_fallback;
  }
  if (!tokenizer.notation.MarksWords() && TextOf(root["model"]["type"]) == "WordLevel") {
    tokenizer.notation.starts_words = true;
  }
  if (dom::array added; root["added_tokens"].get(added) == simdjson::SUCCESS) {
    WS_RETURN_IF_ERROR(ReadAddedTokens(added, tokenizer));
  }
  return tokenizer;
}

}  // namespace warmstore
