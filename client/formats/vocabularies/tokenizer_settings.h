#pragma once

#include <filesystem>

#include "client/formats/vocabularies/tokenizer.h"

namespace warmstore {

// Adds the tokens and roles in those of added_tokens.json, tokenizer_config.json
// and special_tokens_map.json that `folder` has. Errors name the file.
absl::Status ApplyTokenizerSettings(const std::filesystem::path& folder, Tokenizer& tokenizer);

}  // namespace warmstore
