#pragma once

#include <filesystem>
#include <string_view>

#include "tensor/vocabulary.h"

namespace warmstore {

// Reads a vocabulary in one of these formats:
//   "lines"      one UTF-8 token on each line (also "auto")
//   "raw-lines"  the same in any encoding, compared as bytes
//   "decimal"    one 64-bit id on each line
absl::StatusOr<Vocabulary> ReadVocabularyFile(const std::filesystem::path& path,
                                              std::string_view format = "auto");

}  // namespace warmstore
