#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"

namespace warmstore {

// The name of a vocabulary file's format. Returns INVALID_ARGUMENT if the file
// is known to be something else, or could be read in two ways.
absl::StatusOr<std::string_view> DetectVocabularyFormat(const std::filesystem::path& path,
                                                        std::string_view contents);

// Needs only the first three bytes.
bool StartsLikeSentencePieceModel(std::string_view contents);

}  // namespace warmstore
