#pragma once

#include <filesystem>
#include <string_view>

#include "tensor/vocabulary.h"

namespace warmstore {

// ReadVocabularyFile, plus the tokenizer's files, for a vocabulary that is to be
// stored with a model.
absl::StatusOr<Vocabulary> ReadModelVocabulary(const std::filesystem::path& path,
                                               std::string_view format = "auto");

}  // namespace warmstore
