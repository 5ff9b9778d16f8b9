#include "client/formats/vocabulary_path.h"

#include <future>

#include "client/formats/candidates.h"
#include "client/formats/input_file.h"
#include "client/formats/vocabulary_file.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

bool LooksLikeWordPiece(const StringColumn& tokens) {
  bool has_unknown = false;
  bool has_continuation = false;
  for (size_t id = 0; id < tokens.size(); ++id) {
    has_unknown |= tokens[id] == "[UNK]";
    has_continuation |= tokens[id].starts_with("##");
  }
  return has_unknown && has_continuation;
}

}  // namespace

absl::StatusOr<Vocabulary> VocabularyPath::Read() const {
  WS_ASSIGN_OR_RETURN(Vocabulary vocabulary, ReadVocabularyFile(path, format));
  if (with_files && format == "auto" && !vocabulary.details &&
      LooksLikeWordPiece(vocabulary.text) && IsFile(path)) {
    WS_ASSIGN_OR_RETURN(vocabulary, ReadVocabularyFile(path, "wordpiece"));
  }
  if (!with_files || !vocabulary.details) return vocabulary;
  for (const std::filesystem::path& file : TokenizerFilesAt(path)) {
    WS_ASSIGN_OR_RETURN(const Buffer contents, ReadWholeFile(file));
    vocabulary.files[StandardTokenizerName(file)] = AsText(AsBytes(contents));
  }
  return vocabulary;
}

absl::StatusOr<std::vector<Vocabulary>> ReadVocabularies(std::span<const VocabularyPath> paths) {
  std::vector<std::future<absl::StatusOr<Vocabulary>>> readings;
  for (const VocabularyPath& path : paths) {
    const std::launch where = readings.empty() ? std::launch::deferred : std::launch::async;
    readings.push_back(std::async(where, &VocabularyPath::Read, &path));
  }
  std::vector<Vocabulary> vocabularies;
  for (auto& reading : readings) {
    WS_ASSIGN_OR_RETURN(vocabularies.emplace_back(), reading.get());
  }
  return vocabularies;
}

}  // namespace warmstore
