#include "client/formats/vocabulary_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "client/formats/candidates.h"
#include "client/formats/input_file.h"
#include "client/formats/vocabularies/detection.h"
#include "client/formats/vocabularies/readers.h"
#include "client/formats/vocabularies/tokenizer_settings.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

// Has one of the two functions.
struct Format {
  std::string_view name;
  absl::StatusOr<Vocabulary> (*parse_list)(Buffer contents) = nullptr;
  absl::StatusOr<Tokenizer> (*parse_tokenizer)(Buffer contents) = nullptr;
};

constexpr Format kFormats[] = {
    {.name = "lines", .parse_list = ParseLines},
    {.name = "raw-lines", .parse_list = ParseRawLines},
    {.name = "decimal", .parse_list = ParseDecimalLines},
    {.name = "counts", .parse_list = ParseCountTable},
    {.name = "npy", .parse_list = ParseNpy},
    {.name = "wordpiece", .parse_tokenizer = ParseWordPiece},
    {.name = "vocab-json", .parse_tokenizer = ParseVocabJson},
    {.name = "tokenizer-json", .parse_tokenizer = ParseTokenizerJson},
    {.name = "sentencepiece", .parse_tokenizer = ParseSentencePieceModel},
    {.name = "sentencepiece-vocab", .parse_tokenizer = ParseSentencePieceVocab},
    {.name = "tiktoken", .parse_tokenizer = ParseTiktoken},
};

const Format* FindFormat(std::string_view name) {
  const Format* format = std::ranges::find(kFormats, name, &Format::name);
  return format == std::end(kFormats) ? nullptr : format;
}

absl::StatusOr<Vocabulary> Parse(const fs::path& file, Buffer contents, std::string_view name,
                                 bool in_folder) {
  if (name == "auto") {
    WS_ASSIGN_OR_RETURN(name, DetectVocabularyFormat(file, AsText(AsBytes(contents))));
    if (in_folder && name == "lines") name = "wordpiece";
  }
  const Format& format = *FindFormat(name);
  if (format.parse_list != nullptr) return format.parse_list(std::move(contents));
  WS_ASSIGN_OR_RETURN(Tokenizer tokenizer, format.parse_tokenizer(std::move(contents)));
  if (in_folder || HasStandardTokenizerName(file)) {
    WS_RETURN_IF_ERROR(ApplyTokenizerSettings(file.parent_path(), tokenizer));
  }
  return std::move(tokenizer).ToVocabulary();
}

}  // namespace

absl::StatusOr<Vocabulary> ReadVocabularyFile(const fs::path& path, std::string_view format) {
  if (format != "auto" && FindFormat(format) == nullptr) {
    return InvalidArgument("{} is not a vocabulary format; use one of auto, {}", Quoted(format),
                           fmt::join(VocabularyFormatNames(), ", "));
  }
  // With a format, the caller has one file in mind, and opening the folder says so.
  const bool in_folder = format == "auto" && IsFolder(path);
  WS_ASSIGN_OR_RETURN(const fs::path file, in_folder ? VocabularyFileIn(path) : path);
  WS_ASSIGN_OR_RETURN(Buffer contents, ReadWholeFile(file));
  absl::StatusOr<Vocabulary> vocabulary = Parse(file, std::move(contents), format, in_folder);
  // As a failed export leaves it. Every token would silently be new, or dropped.
  if (vocabulary.ok() && vocabulary->size() == 0) vocabulary = InvalidArgument("it has no tokens");
  WS_RETURN_IF_ERROR(Annotate(vocabulary.status(), Quoted(file.native())));
  return vocabulary;
}

std::vector<std::string_view> VocabularyFormatNames() {
  std::vector<std::string_view> names;
  for (const Format& format : kFormats) names.push_back(format.name);
  return names;
}

}  // namespace warmstore
