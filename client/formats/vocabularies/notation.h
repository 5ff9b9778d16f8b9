// How a tokenizer family spells the bytes that its tokens stand for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/string_column.h"

namespace warmstore {

inline constexpr std::string_view kSentencePieceSpace = "▁";

struct Notation {
  bool byte_level = false;     // Each character is one byte, with "Ġ" for a space.
  bool byte_fallback = false;  // "<0x0A>" is one byte.
  bool starts_words = false;   // A token starts a word unless it has `continuation`.
  std::string space;           // Stands for a space, as "▁" does.
  std::string continuation;    // Opens a token that goes on with a word, as "##" does.
  std::string word_end;        // Closes a token that ends a word, as "</w>" does.

  bool MarksWords() const {
    return byte_level || starts_words || !space.empty() || !word_end.empty();
  }
};

struct Meaning {
  std::string bytes;
  uint8_t flags = 0;  // TokenFlag bits.
};

Meaning MeaningOf(std::string_view spelling, const Notation& notation);

// For files that do not name their family. Gives a notation that marks no words
// unless one kind of marker is on a good share of the tokens.
Notation InferNotation(const StringColumn& spellings);

}  // namespace warmstore
