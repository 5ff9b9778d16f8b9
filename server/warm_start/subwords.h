// Compares tokens of different tokenizers by the text that they stand for.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tensor/token_details.h"

namespace warmstore {

bool HasFlag(const TokenDetails& tokens, size_t id, int flags);

// The ordinary tokens of the old tokenizer, to look those of the new one up in.
// Borrows both.
class Subwords {
 public:
  Subwords(const TokenDetails& old_tokens, const TokenDetails& new_tokens);

  // The old token that stands for the same text, or -1. Of two, a byte fallback
  // gets the byte fallback, and any other token the ordinary piece.
  int64_t FindEqual(size_t new_id) const;

  // Appends the old tokens that spell a new one, by longest match. Text that
  // none spells is skipped.
  void Split(size_t new_id, std::vector<int64_t>& old_ids) const;

 private:
  struct Spellers {
    int64_t piece = -1;
    int64_t fallback = -1;
  };

  std::string TextOf(const TokenDetails& tokens, size_t id) const;
  int64_t Find(const std::string& text, bool prefer_fallback) const;

  const TokenDetails& new_tokens_;
  bool both_mark_word_ends_;
  bool old_is_lower_case_ = true;
  size_t longest_ = 0;
  absl::flat_hash_map<std::string, Spellers> by_text_;
};

}  // namespace warmstore
