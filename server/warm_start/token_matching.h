// Finds what each new token can take over from the old vocabulary.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "tensor/vocabulary.h"
#include "warmstore_warm_start.pb.h"

namespace warmstore {

using Roles = std::map<std::string, int64_t>;

struct TokenMatch {
  std::span<const int64_t> old_ids() const { return id_bytes.As<int64_t>(); }

  // The new token that has a role or stands in for it, or -1.
  int64_t NewIdOfRole(const std::string& name) const;

  // The old tokens that spell a new one that has no match.
  std::span<const int64_t> PiecesOf(size_t new_id) const {
    if (piece_starts.empty()) return {};
    return {pieces.data() + piece_starts[new_id], pieces.data() + piece_starts[new_id + 1]};
  }

  Buffer id_bytes;  // For each new token, the old one that it matches, or -1.
  // For each new token: whether another one inherits its match's row in an output head.
  std::vector<bool> is_spare;
  std::vector<bool> is_kept;  // For each old token.
  int64_t num_matched = 0;    // Of the new tokens.
  int64_t num_kept = 0;       // Of the old ones.
  Roles new_roles;

  bool is_of_subwords = false;
  std::vector<size_t> piece_starts;
  std::vector<int64_t> pieces;
};

// Two tokenizers' tokens match by the text that they stand for, and other
// vocabularies' by spelling. Special tokens match by role first. Old tokens from
// `usable_old_tokens` on are ignored.
absl::StatusOr<TokenMatch> MatchTokens(const Vocabulary& new_vocab, const Vocabulary& old_vocab,
                                       int64_t usable_old_tokens, const v1::Remap& options);

}  // namespace warmstore
