#include "client/formats/vocabularies/detection.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/formats/lines.h"
#include "client/formats/vocabularies/count_table.h"
#include "client/formats/vocabularies/json_object.h"
#include "client/formats/vocabularies/tiktoken.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

using Lines = std::vector<std::string_view>;

struct Impostor {
  std::string_view magic;
  std::string_view description;
};

constexpr Impostor kImpostors[] = {
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"PK\x03\x04", "a zip archive, such as .npz or .xlsx; save the tokens as text or as .npy"},
    {"version https://git-lfs.", "a Git LFS pointer; fetch the real file with \"git lfs pull\""},
    {"#version: 0.", "a list of BPE merges; give the vocab.json or the folder that goes with it"},
};

// The lines that are not blank in a start short enough to cost nothing.
Lines FirstLines(std::string_view text) {
  constexpr size_t kSample = 64 << 10;
  if (text.size() > kSample) text = text.substr(0, text.rfind('\n', kSample) + 1);
  Lines lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of('\r') != std::string_view::npos) lines.push_back(line);
  }
  return lines;
}

// Whether it opens with {"KEY": as a list of tokens hardly can.
bool StartsLikeJson(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const size_t brace = text.find_first_not_of(kBlanks);
  if (brace == std::string_view::npos || text[brace] != '{') return false;
  const size_t quote = text.find_first_not_of(kBlanks, brace + 1);
  if (quote == std::string_view::npos || text[quote] != '"') return false;
  const std::string_view line = text.substr(quote, text.find('\n', quote) - quote);
  return line.find(':') != std::string_view::npos;
}

absl::StatusOr<std::string_view> DetectJsonFormat(std::string_view contents) {
  simdjson::dom::parser parser;
  WS_ASSIGN_OR_RETURN(const simdjson::dom::object root, ParseJsonObject(contents, parser));
  // In vocab.json, "model" is a token like any other.
  return root["model"].is_object() ? "tokenizer-json" : "vocab-json";
}

bool IsTiktoken(const Lines& lines) {
  // Four-letter words are base64 too, but have no padding.
  return std::ranges::all_of(lines,
                             [](auto line) { return ParseTiktokenLine(line).has_value(); }) &&
         std::ranges::any_of(lines, [](auto line) { return line.find('=') != line.npos; });
}

// More than half, so that a heading or one damaged line does not hide a table.
bool IsCountTable(const Lines& lines) {
  return 2 * std::ranges::count_if(lines,
                                   [](auto line) { return ParseCountLine(line).has_value(); }) >
         std::ssize(lines);
}

// SentencePiece's scores are logarithms of probabilities, or negated ranks.
bool HasNegativeScore(const Lines& lines) {
  return std::ranges::any_of(lines, [](std::string_view line) {
    const std::optional<CountedToken> counted = ParseCountLine(line);
    return counted && counted->count < 0;
  });
}

absl::StatusOr<std::string_view> DetectTextFormat(std::string_view extension, const Lines& lines) {
  if (IsTiktoken(lines)) return "tiktoken";
  if (extension == ".model") return "sentencepiece";
  const bool is_table = IsCountTable(lines);
  if (is_table && extension == ".vocab") {
    return HasNegativeScore(lines) ? "sentencepiece-vocab" : "counts";
  }
  if (is_table && extension == ".tsv") return "counts";
  if (is_table) {
    return InvalidArgument(
        "its lines end in a tab and a number, which may or may not belong to the token; choose "
        "the format \"counts\" or \"sentencepiece-vocab\" to drop them, or \"lines\" to keep them");
  }
  const auto has_separator = [](std::string_view line) {
    return line.find_first_of("\t,;|") != std::string_view::npos;
  };
  if ((extension == ".csv" || extension == ".tsv") &&
      2 * std::ranges::count_if(lines, has_separator) > std::ssize(lines)) {
    return InvalidArgument(
        "it seems to have several columns; save one token on each line, or a token, a tab and a "
        "number for the format \"counts\", or choose the format \"lines\" to take whole lines");
  }
  return "lines";
}

}  // namespace

bool StartsLikeSentencePieceModel(std::string_view contents) {
  // The tags of the first piece and of its text, with a length between them.
  return contents.size() >= 3 && contents[0] == '\n' && contents[2] == '\n';
}

absl::StatusOr<std::string_view> DetectVocabularyFormat(const std::filesystem::path& path,
                                                        std::string_view contents) {
  for (const auto& [magic, description] : kImpostors) {
    if (contents.starts_with(magic)) return InvalidArgument("it is {}", description);
  }
  const std::string extension = absl::AsciiStrToLower(path.extension().native());
  if (extension == ".txt") return "lines";
  if (extension == ".npy" || contents.starts_with("\x93NUMPY")) return "npy";
  if (extension == ".tiktoken") return "tiktoken";
  const std::string_view text = WithoutByteOrderMark(contents);
  if (extension == ".json" || StartsLikeJson(text)) return DetectJsonFormat(contents);
  // Text can start like that too, but has no piece type, whose tag is 0x18.
  if (StartsLikeSentencePieceModel(contents) && contents.find('\x18') != std::string_view::npos) {
    return "sentencepiece";
  }
  // UTF-16, and text whose lines end in CR alone, go to the reader that names those causes.
  const bool is_utf16 = contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF");
  if (is_utf16 || (text.find('\n') == text.npos && text.find('\r') != text.npos)) return "lines";
  return DetectTextFormat(extension, FirstLines(text));
}

}  // namespace warmstore
