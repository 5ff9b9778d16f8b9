#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "tensor/vocabulary.h"

namespace warmstore {

// Finds tokens' ids in a vocabulary, which it borrows. Thread-safe.
//
// Look-ups are bound by cache misses, so the table is bare 8-byte slots, and
// tokens go through it in batches that prefetch each step's memory.
class TokenIndex {
 public:
  enum class Keep : uint8_t { kFirst, kLast };

  struct Duplicate {
    int64_t kept_id;
    int64_t other_id;
  };

  // Indexes the first `count` tokens.
  TokenIndex(const Vocabulary& vocabulary, size_t count, Keep keep);

  // The lowest id that lost out to an equal token.
  std::optional<Duplicate> FirstDuplicate() const;

  // Looks up `ids.size()` tokens of `wanted`, from `first` on, giving -1 for an
  // unknown one. Both vocabularies must be of text, or both of integers.
  void Find(const Vocabulary& wanted, size_t first, std::span<int64_t> ids) const;

 private:
  const Vocabulary& vocabulary_;
  size_t count_;
  uint64_t seed_;
  Buffer slots_;
  bool has_duplicates_ = false;
};

}  // namespace warmstore
