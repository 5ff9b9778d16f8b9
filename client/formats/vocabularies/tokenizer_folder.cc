#include "client/formats/vocabularies/tokenizer_folder.h"

#include <algorithm>

#include "client/formats/candidates.h"
#include "client/formats/input_file.h"
#include "client/formats/vocabularies/detection.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFairseqModel = "sentencepiece.bpe.model";
// In order of preference.
constexpr std::string_view kTextNames[] = {"tokenizer.json", "vocab.json", "vocab.txt"};
constexpr std::string_view kModelNames[] = {"tokenizer.model", "spiece.model", "spm.model",
                                            "sentencepiece.model", kFairseqModel};
constexpr std::string_view kCompanionNames[] = {
    "added_tokens.json", "bpe.codes",       "chat_template.jinja",     "chat_template.json",
    "merges.txt",        "normalizer.json", "special_tokens_map.json", "tokenizer_config.json"};

bool IsAmong(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// Other libraries save weights as *.model.
bool IsTokenizerModel(const fs::path& path) {
  if (IsAmong(kModelNames, path.filename().native())) return true;
  std::string start(3, '\0');
  const absl::StatusOr<std::shared_ptr<InputFile>> file = InputFile::Open(path);
  return file.ok() && (*file)->ReadAt(0, AsMutableBytes(start)).ok() &&
         StartsLikeSentencePieceModel(start);
}

std::vector<fs::path> TokenizerFilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const fs::path path = folder / entry->path().filename();
    if (!IsTokenizerFileName(path.filename().native()) || !IsFile(path)) continue;
    if (path.extension() != ".model" || IsTokenizerModel(path)) files.push_back(path);
  }
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> VocabularyFilesIn(const fs::path& folder) {
  for (const std::string_view name : kTextNames) {
    if (IsFile(folder / name)) return {folder / name};
  }
  std::vector<fs::path> files = TokenizerFilesIn(folder);
  std::erase_if(files, [](const fs::path& path) { return path.extension() != ".model"; });
  return files;
}

// Empty if it cannot be told. A pipe is not read, since that would use it up.
std::string_view FormatOf(const fs::path& file) {
  if (!IsFile(file) || (file.extension() != ".json" && file.extension() != ".model")) return "";
  const absl::StatusOr<Buffer> contents = ReadWholeFile(file);
  if (!contents.ok()) return "";
  return DetectVocabularyFormat(file, AsText(AsBytes(*contents))).value_or("");
}

}  // namespace

bool IsTokenizerFileName(std::string_view name) {
  if (name.find('/') != std::string_view::npos) return false;
  return IsAmong(kTextNames, name) || IsAmong(kCompanionNames, name) || name.ends_with(".model") ||
         name.ends_with(".spm") || name.ends_with(".tiktoken");
}

bool HasTokenizer(const fs::path& folder) { return !VocabularyFilesIn(folder).empty(); }

absl::StatusOr<fs::path> VocabularyFileIn(const fs::path& folder) {
  const std::vector<fs::path> files = VocabularyFilesIn(folder);
  if (files.empty()) {
    return NotFound("the folder {} has no tokenizer.json, vocab.json, vocab.txt or *.model",
                    Quoted(folder.native()));
  }
  if (files.size() > 1) {
    return InvalidArgument("both {} and {} could be the vocabulary; name the file",
                           Quoted(files[0].native()), Quoted(files[1].native()));
  }
  if (files[0].filename() == kFairseqModel) {
    return InvalidArgument(
        "{} has no tokenizer.json beside it, and models such as XLM-R renumber its pieces; load "
        "the tokenizer with AutoTokenizer and save it again, which writes one",
        Quoted(files[0].native()));
  }
  return files[0];
}

bool HasStandardTokenizerName(const fs::path& file) {
  const std::string name = file.filename();
  // The files beside a fairseq model count its pieces differently.
  return IsAmong(kTextNames, name) || (IsAmong(kModelNames, name) && name != kFairseqModel);
}

std::vector<fs::path> TokenizerFilesAt(const fs::path& path) {
  if (IsFolder(path)) {
    return HasTokenizer(path) ? TokenizerFilesIn(path) : std::vector<fs::path>();
  }
  if (HasStandardTokenizerName(path) && IsFile(path)) {
    std::vector<fs::path> files = TokenizerFilesIn(path.parent_path());
    // Transformers would load it in place of the file that was chosen, which may have been edited.
    if (path.filename() != "tokenizer.json") {
      std::erase(files, path.parent_path() / "tokenizer.json");
    }
    return files;
  }
  const std::string_view format = FormatOf(path);
  if (format == "tokenizer-json" || format == "sentencepiece") return {path};
  return {};
}

std::string StandardTokenizerName(const fs::path& file) {
  const std::string name = file.filename();
  return file.extension() == ".json" && !IsTokenizerFileName(name) ? "tokenizer.json" : name;
}

}  // namespace warmstore
