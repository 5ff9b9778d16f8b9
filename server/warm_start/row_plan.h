// Where each row of a new table comes from.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "server/warm_start/token_matching.h"

namespace warmstore {

// Leading rows, then one row for each token, then OOV buckets, then padding.
struct TableLayout {
  int64_t tokens_end() const { return leading_rows + tokens; }
  int64_t used_rows() const { return tokens_end() + oov_buckets; }
  // A table may end before its vocabulary does.
  int64_t tokens_with_rows() const { return std::clamp<int64_t>(rows - leading_rows, 0, tokens); }

  // For example "53 tokens and 10 OOV buckets".
  std::string Describe() const;

  int64_t leading_rows = 0;
  int64_t tokens = 0;
  int64_t oov_buckets = 0;
  int64_t rows = 0;
};

struct RowPlan {
  // Sources other than an old row.
  static constexpr int64_t kNew = -1;
  static constexpr int64_t kSpare = -2;  // Matches an old row that another token inherits.
  static constexpr int64_t kPadding = -3;

  // For a table of `rows` that no vocabulary indexes, each of which moves down by `shift`.
  static RowPlan Shifted(int64_t rows, int64_t shift);

  // With `one_heir`, no old row is the source of two.
  int64_t SourceOf(int64_t row, bool one_heir) const {
    const int64_t token = row - after.leading_rows;
    if (token < 0) return keeps_leading_rows() ? row : kNew;
    if (token < after.tokens) {
      const int64_t old_id = match.old_ids()[token];
      if (old_id < 0) return kNew;
      return one_heir && match.is_spare[token] ? kSpare : before.leading_rows + old_id;
    }
    if (row >= after.used_rows()) return kPadding;
    return keeps_buckets() ? row - after.tokens_end() + before.tokens_end() : kNew;
  }

  // Old tokens, whose rows come after the leading ones.
  std::span<const int64_t> PiecesOf(int64_t row) const {
    const int64_t token = row - after.leading_rows;
    return token >= 0 && token < after.tokens ? match.PiecesOf(token) : std::span<const int64_t>();
  }

  // Both kinds of row are reached by hashing, so they mean the same only at the same count.
  bool keeps_leading_rows() const { return before.leading_rows == after.leading_rows; }
  bool keeps_buckets() const { return before.oov_buckets == after.oov_buckets; }

  // Sets the counts of kept, new, dropped and padding rows.
  void Count(bool one_heir, v1::TensorReport& report) const;

  TableLayout before;
  TableLayout after;
  TokenMatch match;
};

}  // namespace warmstore
