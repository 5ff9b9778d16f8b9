#include "client/formats/vocabularies/tokenizer.h"

#include <algorithm>

#include "tensor/errors.h"

namespace warmstore {
namespace {

struct Convention {
  std::string_view role;
  std::string_view spelling;
  std::string_view only_with = {};  // Another token that must be there.
};

// The first that fits a role wins. RoBERTa has both "</s>" and GPT-2's end token.
constexpr Convention kConventions[] = {
    {"bos", "<s>"},
    {"bos", "<bos>"},
    {"bos", "[BOS]"},
    {"bos", "<|begin_of_text|>"},
    {"bos", "<|startoftext|>"},
    {"bos", "<|endoftext|>"},
    {"eos", "<eos>"},
    {"eos", "</s>"},
    {"eos", "[EOS]"},
    {"eos", "<|end_of_text|>"},
    {"eos", "<|endoftext|>"},
    {"unk", "<unk>"},
    {"unk", "[UNK]"},
    {"unk", "<|endoftext|>"},
    {"pad", "<pad>"},
    {"pad", "[PAD]"},
    {"cls", "[CLS]"},
    {"cls", "<cls>"},
    {"cls", "<s>", "<mask>"},
    {"sep", "[SEP]"},
    {"sep", "<sep>"},
    {"sep", "</s>", "<mask>"},
    {"mask", "[MASK]"},
    {"mask", "<mask>"},
};

}  // namespace

absl::Status Tokenizer::AddPiece(int64_t id, std::string_view spelling, uint8_t flags) {
  if (id < 0 || id > INT32_MAX) {
    return InvalidArgument("token {} has id {}, but ids are row numbers, from 0 to {}",
                           Quoted(spelling), id, INT32_MAX);
  }
  const auto [place, added] = tokens_.try_emplace(id, Token{std::string(spelling), flags});
  if (!added && place->second.spelling != spelling) {
    return InvalidArgument("tokens {} and {} both have id {}", Quoted(place->second.spelling),
                           Quoted(spelling), id);
  }
  ids_[place->second.spelling] = id;
  return absl::OkStatus();
}

absl::Status Tokenizer::AddLiteral(int64_t id, std::string_view spelling, bool special) {
  const std::optional<int64_t> known = Find(spelling);
  if (known && *known != id && !tokens_.contains(id)) {
    return InvalidArgument("added token {} has id {}, but the vocabulary has it at {}",
                           Quoted(spelling), id, *known);
  }
  WS_RETURN_IF_ERROR(AddPiece(id, spelling));
  if (!known) tokens_[id].literal = true;
  if (special) tokens_[id].flags = kSpecial;
  return absl::OkStatus();
}

void Tokenizer::MarkSpecial(std::string_view spelling) {
  if (const std::optional<int64_t> id = Find(spelling)) tokens_[*id].flags = kSpecial;
}

void Tokenizer::SetRole(std::string_view role, std::optional<std::string_view> spelling) {
  stated_roles_[std::string(role)] = spelling;
}

Notation Tokenizer::InferredNotation() const {
  StringColumn spellings;
  for (const auto& [id, token] : tokens_) spellings.Append(token.spelling);
  return InferNotation(spellings);
}

absl::StatusOr<Vocabulary> Tokenizer::ToVocabulary() && {
  // Each hole costs memory here and a row in every table.
  constexpr int64_t kFreeHoles = 1 << 18;
  const int64_t count = std::ssize(tokens_);
  if (exclusive_max_id() - count > std::max(count, kFreeHoles)) {
    return InvalidArgument(
        "token {} has id {}, but there are only {} tokens. Are the numbers ids, and not counts?",
        Quoted(tokens_.rbegin()->second.spelling), exclusive_max_id() - 1, count);
  }

  TokenDetails details{.roles = FindRoles()};
  for (const auto& [role, id] : details.roles) tokens_[id].flags = kSpecial;
  Vocabulary vocabulary;
  const auto append = [&](std::string_view spelling, const Meaning& meaning) {
    vocabulary.text.Append(spelling);
    details.meanings.Append(meaning.bytes);
    details.flags.Append(std::as_bytes(std::span(&meaning.flags, 1)));
  };
  for (const auto& [id, token] : tokens_) {
    for (int64_t hole = std::ssize(vocabulary.text); hole < id; ++hole) {
      const std::string spelling = fmt::format("{}unused {}", '\0', hole);
      append(spelling, {spelling, kUnused});
    }
    append(token.spelling, MeaningOfToken(token));
  }
  if (!is_word_list) vocabulary.details = std::move(details);
  return vocabulary;
}

std::optional<int64_t> Tokenizer::Find(std::string_view spelling) const {
  const auto found = ids_.find(std::string(spelling));
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::map<std::string, int64_t> Tokenizer::FindRoles() const {
  std::map<std::string, int64_t> roles;
  for (const auto& [role, spelling] : stated_roles_) {
    if (const std::optional<int64_t> id = spelling ? Find(*spelling) : std::nullopt) {
      roles[role] = *id;
    }
  }
  for (const auto& [role, spelling, only_with] : kConventions) {
    const std::optional<int64_t> id = Find(spelling);
    if (!id || stated_roles_.contains(role) || (!only_with.empty() && !Find(only_with))) continue;
    if (!lists_special_tokens || tokens_.at(*id).flags == kSpecial) roles.emplace(role, *id);
  }
  return roles;
}

Meaning Tokenizer::MeaningOfToken(const Token& token) const {
  if (token.flags == kSpecial) return {token.spelling, kSpecial};
  if (token.spelling.empty()) return {"", kUnused};
  Meaning meaning =
      token.literal ? MeaningOf(token.spelling,
                                {.starts_words = notation.starts_words, .space = notation.space})
                    : MeaningOf(token.spelling, notation);
  meaning.flags |= token.flags;
  return meaning;
}

}  // namespace warmstore
