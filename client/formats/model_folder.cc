#include "client/formats/model_folder.h"

#include "client/formats/candidates.h"
#include "client/formats/input_file.h"
#include "client/formats/vocabulary_file.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

bool IsNeededToLoad(const std::string& name) {
  return !name.starts_with('.') && !IsTokenizerFileName(name) &&
         (name.ends_with("config.json") || name.starts_with("configuration_") ||
          name.starts_with("modeling_"));
}

}  // namespace

absl::StatusOr<ModelAssets> ReadModelAssets(const std::filesystem::path& path,
                                            VocabularyPath vocabulary) {
  ModelAssets assets;
  const bool is_folder = IsFolder(path);
  const bool takes_own = vocabulary.path.empty() && is_folder && HasTokenizer(path);
  if (takes_own) vocabulary.path = path;
  if (!vocabulary.path.empty()) {
    vocabulary.with_files = true;
    absl::StatusOr<Vocabulary> read = vocabulary.Read();
    if (takes_own) {
      WS_RETURN_IF_ERROR(Annotate(read.status(),
                                  "the folder's tokenizer cannot be read, so give a vocabulary, or "
                                  "the path of the weights alone"));
    }
    WS_ASSIGN_OR_RETURN(assets.vocabulary, std::move(read));
  }
  if (!is_folder) return assets;

  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    if (!IsNeededToLoad(name) || !entry.is_regular_file(error)) continue;
    WS_ASSIGN_OR_RETURN(const Buffer contents, ReadWholeFile(entry.path()));
    assets.files[name] = AsText(AsBytes(contents));
  }
  return assets;
}

}  // namespace warmstore
