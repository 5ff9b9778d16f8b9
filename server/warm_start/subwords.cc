#include "server/warm_start/subwords.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace warmstore {
namespace {

// Keeps splitting linear in a token's length.
constexpr size_t kLongestPiece = 64;
// Never part of UTF-8.
constexpr char kWordEnd = '\xff';

bool MarksWordEnds(const TokenDetails& tokens) {
  return std::ranges::any_of(tokens.flags.As<uint8_t>(),
                             [](uint8_t flags) { return (flags & kEndsWord) != 0; });
}

// WordPiece makes a word of each punctuation mark and CJK character, though text
// has no space before them.
bool FollowsWithoutSpace(std::string_view word) {
  if (word.size() == 1) return absl::ascii_ispunct(word[0]);
  return word.size() == 3 && static_cast<uint8_t>(word[0]) >= 0xe2 &&
         static_cast<uint8_t>(word[0]) <= 0xe9;
}

}  // namespace

bool HasFlag(const TokenDetails& tokens, size_t id, int flags) {
  return (tokens.flags.As<uint8_t>()[id] & flags) != 0;
}

Subwords::Subwords(const TokenDetails& old_tokens, const TokenDetails& new_tokens)
    : new_tokens_(new_tokens),
      both_mark_word_ends_(MarksWordEnds(old_tokens) && MarksWordEnds(new_tokens)) {
  by_text_.reserve(old_tokens.meanings.size());
  for (size_t id = 0; id < old_tokens.meanings.size(); ++id) {
    if (HasFlag(old_tokens, id, kSpecial | kUnused)) continue;
    const std::string text = TextOf(old_tokens, id);
    longest_ = std::clamp(text.size(), longest_, kLongestPiece);
    // Even an uncased tokenizer may have single capitals, as bytes.
    if (text.size() > 2 && std::ranges::any_of(text, absl::ascii_isupper)) {
      old_is_lower_case_ = false;
    }
    Spellers& spellers = by_text_[text];
    int64_t& speller = HasFlag(old_tokens, id, kByteFallback) ? spellers.fallback : spellers.piece;
    if (speller < 0) speller = static_cast<int64_t>(id);
  }
}

// A word's start is a space before it. A token that ends a word is most often a
// whole one, so that is what it stands for in another family.
std::string Subwords::TextOf(const TokenDetails& tokens, size_t id) const {
  std::string text(tokens.meanings[id]);
  if (both_mark_word_ends_ && HasFlag(tokens, id, kEndsWord)) return text + kWordEnd;
  if (HasFlag(tokens, id, kStartsWord | kEndsWord) && !FollowsWithoutSpace(text)) return " " + text;
  return text;
}

int64_t Subwords::Find(const std::string& text, bool prefer_fallback) const {
  const auto found = by_text_.find(text);
  if (found == by_text_.end()) return -1;
  const auto [piece, fallback] = found->second;
  return piece < 0 || (prefer_fallback && fallback >= 0) ? fallback : piece;
}

int64_t Subwords::FindEqual(size_t new_id) const {
  if (HasFlag(new_tokens_, new_id, kSpecial | kUnused)) return -1;
  return Find(TextOf(new_tokens_, new_id), HasFlag(new_tokens_, new_id, kByteFallback));
}

void Subwords::Split(size_t new_id, std::vector<int64_t>& old_ids) const {
  if (HasFlag(new_tokens_, new_id, kSpecial | kUnused)) return;
  std::string text = TextOf(new_tokens_, new_id);
  if (old_is_lower_case_) absl::AsciiStrToLower(&text);
  for (size_t start = 0; start < text.size();) {
    std::string piece = text.substr(start, longest_);
    while (!piece.empty() && Find(piece, false) < 0) piece.pop_back();
    if (!piece.empty()) old_ids.push_back(Find(piece, false));
    start += std::max<size_t>(piece.size(), 1);
  }
}

}  // namespace warmstore
