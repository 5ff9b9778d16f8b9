// The names of a tokenizer's files in a Hugging Face folder.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace warmstore {

// Whether a file of this name, in a model's folder, belongs to its tokenizer.
bool IsTokenizerFileName(std::string_view name);

// Whether `folder` has a file that a vocabulary could be read from.
bool HasTokenizer(const std::filesystem::path& folder);

// The file that holds the vocabulary of `folder`: tokenizer.json, vocab.json,
// vocab.txt or the only *.model, in that order of preference.
absl::StatusOr<std::filesystem::path> VocabularyFileIn(const std::filesystem::path& folder);

// Whether `file` has a name that Transformers looks for, so that the files
// beside it are taken to be of the same tokenizer.
bool HasStandardTokenizerName(const std::filesystem::path& file);

// The files that should travel with a model whose vocabulary is read from `path`,
// in order of name. For a folder or a file of a standard name, those are the
// folder's tokenizer files. A tokenizer.json or SentencePiece model of another
// name stands alone. Anything else, a missing path included, has none.
std::vector<std::filesystem::path> TokenizerFilesAt(const std::filesystem::path& path);

// The name that one of those files needs in a model's folder, such as
// "tokenizer.json" for "phi3_tokenizer.json".
std::string StandardTokenizerName(const std::filesystem::path& file);

}  // namespace warmstore
