// What a tokenizer knows about its tokens beyond their spelling. It is what lets
// tokens of different tokenizer families be matched.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tensor/string_column.h"

namespace warmstore {

enum TokenFlag : uint8_t {
  // A word starts here, though no space is spelled: WordPiece's tokens without "##".
  kStartsWord = 1,
  // A word ends here, though no space is spelled: CLIP's tokens with "</w>".
  kEndsWord = 2,
  // One byte, for text that no ordinary piece covers, such as "<0x0A>".
  kByteFallback = 4,
  // Stands for no text, such as "[CLS]" or "</s>".
  kSpecial = 8,
  // An id that the tokenizer skips.
  kUnused = 16,
};

struct TokenDetails {
  // The bytes that each token stands for: " the" for both "Ġthe" and "▁the", and
  // "ing" for "##ing". A special token's are its spelling.
  StringColumn meanings;
  // One byte of TokenFlag bits for each token.
  Buffer flags;
  // The ids of "bos", "eos", "unk", "pad", "cls", "sep" and "mask", where known.
  std::map<std::string, int64_t> roles;
};

}  // namespace warmstore
