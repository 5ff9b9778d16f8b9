#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "client/formats/vocabularies/notation.h"
#include "tensor/vocabulary.h"

namespace warmstore {

// What has been read of a tokenizer's files so far. Tokens may come in any order.
class Tokenizer {
 public:
  // Adds a token that is spelled in `notation`. `flags` may be kSpecial or
  // kUnused. Returns INVALID_ARGUMENT if another token has the id.
  absl::Status AddPiece(int64_t id, std::string_view spelling, uint8_t flags = 0);
  // Adds a token that was put on top of the trained ones, or marks the piece
  // that it repeats. Returns INVALID_ARGUMENT if the two ids differ.
  absl::Status AddLiteral(int64_t id, std::string_view spelling, bool special);

  // Does nothing if there is no such token.
  void MarkSpecial(std::string_view spelling);
  // Overrides convention and earlier calls. The role stays empty if `spelling`
  // is nothing, or is not a token in the end.
  void SetRole(std::string_view role, std::optional<std::string_view> spelling);

  // One past the highest id.
  int64_t exclusive_max_id() const { return tokens_.empty() ? 0 : tokens_.rbegin()->first + 1; }
  Notation InferredNotation() const;

  // Returns INVALID_ARGUMENT if there are absurdly many holes.
  absl::StatusOr<Vocabulary> ToVocabulary() &&;

  Notation notation;
  // The file says which tokens are special, so no other takes a role by its spelling.
  bool lists_special_tokens = false;
  // Nothing shows that it is a tokenizer, so it gets no details.
  bool is_word_list = false;

 private:
  struct Token {
    std::string spelling;
    uint8_t flags = 0;
    bool literal = false;
  };

  std::optional<int64_t> Find(std::string_view spelling) const;
  std::map<std::string, int64_t> FindRoles() const;
  Meaning MeaningOfToken(const Token& token) const;

  std::map<int64_t, Token> tokens_;
  std::unordered_map<std::string, int64_t> ids_;
  std::map<std::string, std::optional<std::string>, std::less<>> stated_roles_;
};

}  // namespace warmstore
