#include "client/formats/vocabularies/notation.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "absl/strings/str_replace.h"
#include "tensor/token_details.h"

namespace warmstore {
namespace {

// Byte-level BPE spells a visible Latin-1 byte as itself, and the 68 others, in
// order, from U+0100 on. This maps those code points back, and the rest to -1.
constexpr auto kByteOfCodePoint = [] {
  std::array<int16_t, 256 + 68> bytes{};
  size_t next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    bytes[byte] = -1;
    bytes[visible ? byte : next++] = byte;
  }
  return bytes;
}();

std::optional<std::string> DecodeByteLevel(std::string_view spelling) {
  std::string bytes;
  for (size_t i = 0; i < spelling.size(); ++i) {
    size_t point = static_cast<uint8_t>(spelling[i]);
    if (point >= 0x80) {
      if (point >> 5 != 0b110 || ++i == spelling.size()) return std::nullopt;
      point = (point & 0x1f) << 6 | (static_cast<uint8_t>(spelling[i]) & 0x3f);
    }
    if (point >= kByteOfCodePoint.size() || kByteOfCodePoint[point] < 0) return std::nullopt;
    bytes.push_back(static_cast<char>(kByteOfCodePoint[point]));
  }
  return bytes;
}

std::optional<char> FallbackByte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) {
    return std::nullopt;
  }
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

// A marker alone is text: "##" is a token of two number signs.
bool HasPrefix(std::string_view spelling, std::string_view marker) {
  return !marker.empty() && spelling.size() > marker.size() && spelling.starts_with(marker);
}

bool HasSuffix(std::string_view spelling, std::string_view marker) {
  return !marker.empty() && spelling.size() > marker.size() && spelling.ends_with(marker);
}

}  // namespace

Meaning MeaningOf(std::string_view spelling, const Notation& notation) {
  if (notation.byte_fallback) {
    if (const std::optional<char> byte = FallbackByte(spelling)) return {{*byte}, kByteFallback};
  }
  Meaning meaning;
  if (HasPrefix(spelling, notation.continuation)) {
    spelling.remove_prefix(notation.continuation.size());
  } else if (notation.starts_words) {
    meaning.flags |= kStartsWord;
  }
  if (HasSuffix(spelling, notation.word_end)) {
    spelling.remove_suffix(notation.word_end.size());
    meaning.flags |= kEndsWord;
  }
  meaning.bytes = spelling;
  if (notation.byte_level) {
    // A token outside the alphabet was added later, and is plain text.
    meaning.bytes = DecodeByteLevel(spelling).value_or(meaning.bytes);
  } else if (!notation.space.empty()) {
    absl::StrReplaceAll({{notation.space, " "}}, &meaning.bytes);
  }
  return meaning;
}

Notation InferNotation(const StringColumn& spellings) {
  size_t byte_level = 0;
  size_t spaces = 0;
  size_t continuations = 0;
  size_t word_ends = 0;
  bool spells_space_byte = false;
  for (size_t i = 0; i < spellings.size(); ++i) {
    const std::string_view spelling = spellings[i];
    byte_level += HasPrefix(spelling, "Ġ");
    spaces += HasPrefix(spelling, kSentencePieceSpace);
    continuations += HasPrefix(spelling, "##");
    word_ends += HasSuffix(spelling, "</w>");
    spells_space_byte |= spelling == "Ġ";
  }
  // Real tokenizers mark a fifth of their tokens or more. A list of words has a stray few.
  const size_t most = std::max({byte_level, spaces, continuations, word_ends});
  if (most <= spellings.size() / 20) return {};
  if (most == byte_level) return {.byte_level = true};
  if (most == spaces) return {.byte_fallback = true, .space = std::string(kSentencePieceSpace)};
  if (most == continuations) return {.starts_words = true, .continuation = "##"};
  return {.byte_level = spells_space_byte, .word_end = "</w>"};
}

}  // namespace warmstore
