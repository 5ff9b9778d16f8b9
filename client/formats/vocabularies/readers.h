// One function for each vocabulary format, each in a file of its own, and
// listed in vocabulary_file.cc. Errors do not name the file: the caller does.
#pragma once

#include "client/formats/vocabularies/tokenizer.h"
#include "tensor/vocabulary.h"

namespace warmstore {

// Lists, whose tokens match by exact spelling.
absl::StatusOr<Vocabulary> ParseLines(Buffer contents);
absl::StatusOr<Vocabulary> ParseRawLines(Buffer contents);
absl::StatusOr<Vocabulary> ParseDecimalLines(Buffer contents);
absl::StatusOr<Vocabulary> ParseCountTable(Buffer contents);
absl::StatusOr<Vocabulary> ParseNpy(Buffer contents);

// Tokenizers, which the files beside them may still add to.
absl::StatusOr<Tokenizer> ParseWordPiece(Buffer contents);
absl::StatusOr<Tokenizer> ParseVocabJson(Buffer contents);
absl::StatusOr<Tokenizer> ParseTokenizerJson(Buffer contents);
absl::StatusOr<Tokenizer> ParseSentencePieceModel(Buffer contents);
absl::StatusOr<Tokenizer> ParseSentencePieceVocab(Buffer contents);
absl::StatusOr<Tokenizer> ParseTiktoken(Buffer contents);

}  // namespace warmstore
