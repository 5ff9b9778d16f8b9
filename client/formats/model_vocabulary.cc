#include "client/formats/model_vocabulary.h"

#include "client/formats/input_file.h"
#include "client/formats/vocabulary_file.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<Vocabulary> ReadModelVocabulary(const std::filesystem::path& path,
                                               std::string_view format) {
  WS_ASSIGN_OR_RETURN(Vocabulary vocabulary, ReadVocabularyFile(path, format));
  if (!vocabulary.details) return vocabulary;
  for (const std::filesystem::path& file : TokenizerFilesAt(path)) {
    WS_ASSIGN_OR_RETURN(const Buffer contents, ReadWholeFile(file));
    vocabulary.files[StandardTokenizerName(file)] = AsText(AsBytes(contents));
  }
  return vocabulary;
}

}  // namespace warmstore
