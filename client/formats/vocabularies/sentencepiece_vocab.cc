// The .vocab file beside a SentencePiece model: a piece, a tab and a score on each line.
#include "client/formats/vocabularies/readers.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<Tokenizer> ParseSentencePieceVocab(Buffer contents) {
  WS_ASSIGN_OR_RETURN(const Vocabulary table, ParseCountTable(std::move(contents)));
  Tokenizer tokenizer;
  tokenizer.notation = {.byte_fallback = true, .space = std::string(kSentencePieceSpace)};
  for (int64_t id = 0; id < std::ssize(table.text); ++id) {
    WS_RETURN_IF_ERROR(tokenizer.AddPiece(id, table.text[id]));
  }
  return tokenizer;
}

}  // namespace warmstore
