#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "client/formats/vocabularies/tokenizer_folder.h"  // IWYU pragma: export
#include "tensor/vocabulary.h"

namespace warmstore {

// Reads a vocabulary from a file or from a tokenizer's folder. "auto" tells the
// format from the name and the contents, and refuses a file that it cannot be sure of.
//
// Lists, which have no details:
//   "lines"                one UTF-8 token on each line, tabs and spaces included
//   "raw-lines"            the same in any encoding, compared as bytes
//   "decimal"              one 64-bit id on each line
//   "counts"               a token, a tab and a number on each line
//   "npy"                  a NumPy array of integer ids
// Tokenizers, which have:
//   "wordpiece"            BERT's vocab.txt
//   "vocab-json"           token to id; a list if its tokens have no word markers
//   "tokenizer-json"       Hugging Face's tokenizer.json
//   "sentencepiece"        a .model file
//   "sentencepiece-vocab"  the .vocab file beside it
//   "tiktoken"             base64 tokens and their ids
//
// A tokenizer in a folder, or in a file of a standard name, also gets the added
// tokens and roles from the files beside it. An id that no token has is spelled
// "\0unused ID".
absl::StatusOr<Vocabulary> ReadVocabularyFile(const std::filesystem::path& path,
                                              std::string_view format = "auto");

// The formats above, without "auto".
std::vector<std::string_view> VocabularyFormatNames();

}  // namespace warmstore
