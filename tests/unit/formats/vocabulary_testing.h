#pragma once

#include <string>
#include <vector>

#include "client/formats/vocabulary_file.h"
#include "tests/unit/testing.h"

namespace warmstore {

inline auto IsRefused(const std::string& text) {
  return FailsWith(absl::StatusCode::kInvalidArgument, text);
}

inline std::vector<std::string> Strings(const StringColumn& column) {
  std::vector<std::string> strings;
  for (size_t i = 0; i < column.size(); ++i) strings.emplace_back(column[i]);
  return strings;
}

// Reads `contents` from a file called `name`, alone in its folder.
inline absl::StatusOr<Vocabulary> ReadVocabularyAs(const std::string& name,
                                                   std::string_view contents,
                                                   std::string_view format = "auto") {
  const TemporaryFolder folder;
  return ReadVocabularyFile(folder.Write(name, contents), format);
}

inline std::vector<std::string> SpellingsOf(const absl::StatusOr<Vocabulary>& vocabulary) {
  return Strings(vocabulary.value().text);
}

using Meanings = std::vector<std::pair<std::string, int>>;

// Each token's bytes and flags.
inline Meanings MeaningsOf(const absl::StatusOr<Vocabulary>& vocabulary) {
  const TokenDetails& details = vocabulary.value().details.value();
  Meanings meanings;
  for (size_t i = 0; i < details.meanings.size(); ++i) {
    meanings.emplace_back(details.meanings[i], details.flags.As<uint8_t>()[i]);
  }
  return meanings;
}

using Roles = std::map<std::string, int64_t>;

inline Roles RolesOf(const absl::StatusOr<Vocabulary>& vocabulary) {
  return vocabulary.value().details.value().roles;
}

}  // namespace warmstore
