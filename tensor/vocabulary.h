#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "tensor/buffer.h"
#include "tensor/string_column.h"
#include "tensor/token_details.h"

namespace warmstore {

// Tokens in id order: text or 64-bit integers, never both.
struct Vocabulary {
  static Vocabulary OfIds(std::span<const int64_t> ids) {
    Vocabulary vocabulary;
    vocabulary.id_bytes.Append(AsBytes(ids));
    return vocabulary;
  }

  std::span<const int64_t> ids() const { return id_bytes.As<int64_t>(); }
  size_t size() const { return text.size() + ids().size(); }

  // A token's spelling, or an id in decimal.
  std::string Spell(size_t id) const {
    return ids().empty() ? std::string(text[id]) : std::to_string(ids()[id]);
  }

  StringColumn text;
  Buffer id_bytes;
  std::optional<TokenDetails> details;  // Only from a tokenizer.
  // Contents by name, such as "tokenizer.json", to travel with a model.
  std::map<std::string, std::string> files;
};

bool HaveSameTokens(const Vocabulary& a, const Vocabulary& b);

// Reads text tokens as decimal ids. Those from 2^63 up wrap around, as a uint64
// array's do. Returns INVALID_ARGUMENT naming the first that is no integer.
absl::StatusOr<Vocabulary> ParseDecimalIds(const StringColumn& text);

}  // namespace warmstore
