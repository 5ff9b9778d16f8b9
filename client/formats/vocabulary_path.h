#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tensor/vocabulary.h"

namespace warmstore {

// Where a vocabulary is, and how to read it.
struct VocabularyPath {
  absl::StatusOr<Vocabulary> Read() const;

  std::string path;
  std::string format = "auto";  // See ReadVocabularyFile.
  bool with_files = false;      // Brings a tokenizer's files along, to be stored with a model.
};

// Reads them side by side.
absl::StatusOr<std::vector<Vocabulary>> ReadVocabularies(std::span<const VocabularyPath> paths);

}  // namespace warmstore
