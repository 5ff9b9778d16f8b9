#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "client/formats/vocabulary_path.h"

namespace warmstore {

// What a model's folder holds beside its weights.
struct ModelAssets {
  std::optional<Vocabulary> vocabulary;      // With the tokenizer's files.
  std::map<std::string, std::string> files;  // Settings and model code, by name.
};

// Finds none unless `path` is a folder. A `vocabulary` with a path takes the place
// of the folder's own.
absl::StatusOr<ModelAssets> ReadModelAssets(const std::filesystem::path& path,
                                            VocabularyPath vocabulary);

}  // namespace warmstore
