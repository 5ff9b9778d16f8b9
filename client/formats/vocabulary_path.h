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

  bool operator==(const VocabularyPath&) const = default;

  std::string path;
  std::string format = "auto";  // See ReadVocabularyFile.
  // For a vocabulary that goes with a model. Brings a tokenizer's files along, and
  // takes a list with "[UNK]" and "##" pieces for WordPiece.
  bool with_files = false;
};

// Reads them side by side.
absl::StatusOr<std::vector<Vocabulary>> ReadVocabularies(std::span<const VocabularyPath> paths);

}  // namespace warmstore
