#include "server/warm_start/token_matching.h"

#include <algorithm>
#include <array>

#include "server/remap/vocab_remapping.h"
#include "server/warm_start/subwords.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

struct Role {
  const char* name;
  const char* stand_in;  // What another family calls nearly the same thing.
};

// In the order in which they inherit a row.
constexpr std::array<Role, 7> kRoles = {{{"eos", "sep"},
                                         {"bos", "cls"},
                                         {"unk", ""},
                                         {"sep", "eos"},
                                         {"cls", "bos"},
                                         {"mask", ""},
                                         {"pad", ""}}};

int64_t IdOf(const Vocabulary& vocabulary, std::string_view token) {
  for (size_t id = 0; id < vocabulary.text.size(); ++id) {
    if (vocabulary.text[id] == token) return static_cast<int64_t>(id);
  }
  return -1;
}

int64_t IdOf(const Roles& roles, const char* role) {
  const auto found = roles.find(role);
  return found == roles.end() ? -1 : found->second;
}

class Matcher {
 public:
  Matcher(const Vocabulary& new_vocab, const Vocabulary& old_vocab, int64_t usable,
          Buffer by_spelling)
      : new_(new_vocab), old_(old_vocab), usable_(usable) {
    match_.id_bytes = std::move(by_spelling);
    ids_ = match_.id_bytes.As<int64_t>();
    match_.is_of_subwords = new_.details && old_.details;
    if (new_.details) match_.new_roles = new_.details->roles;
    if (old_.details) old_roles_ = old_.details->roles;
  }

  absl::Status AddRole(const v1::SpecialToken& special) {
    if (std::ranges::none_of(kRoles, [&](Role role) { return role.name == special.role(); })) {
      return InvalidArgument("{} is not a role; use eos, bos, unk, sep, cls, mask or pad",
                             Quoted(special.role()));
    }
    const int64_t new_id = IdOf(new_, special.token());
    const int64_t old_id = IdOf(old_, special.token());
    if (new_id < 0 && old_id < 0) {
      return InvalidArgument("neither vocabulary has {}, given as {}", Quoted(special.token()),
                             special.role());
    }
    (new_id < 0 ? old_roles_ : match_.new_roles)[special.role()] = new_id < 0 ? old_id : new_id;
    return absl::OkStatus();
  }

  TokenMatch Finish() && {
    std::optional<Subwords> subwords;
    if (match_.is_of_subwords) MatchByText(subwords.emplace(*old_.details, *new_.details));
    MatchByRole();
    for (int64_t& id : ids_) id = id < usable_ ? id : -1;
    ChooseHeirs();
    if (subwords) SplitUnmatched(*subwords);
    return std::move(match_);
  }

 private:
  // One spelling can stand for different text in two families, as "é" does.
  void MatchByText(const Subwords& subwords) {
    const TokenDetails& before = *old_.details;
    const TokenDetails& after = *new_.details;
    for (size_t id = 0; id < ids_.size(); ++id) {
      const int64_t namesake = ids_[id];
      const bool is_same_token =
          namesake >= 0 &&
          (HasFlag(after, id, kSpecial) || HasFlag(before, namesake, kSpecial) ||
           (before.meanings[namesake] == after.meanings[id] &&
            before.flags.As<uint8_t>()[namesake] == after.flags.As<uint8_t>()[id]));
      if (!is_same_token) ids_[id] = subwords.FindEqual(id);
    }
  }

  void MatchByRole() {
    for (const Role& role : kRoles) {
      int64_t id = IdOf(match_.new_roles, role.name);
      if (id < 0 && !old_roles_.contains(role.stand_in)) id = IdOf(match_.new_roles, role.stand_in);
      if (id < 0 || std::ranges::count(by_role_, id) > 0) continue;
      int64_t old_id = IdOf(old_roles_, role.name);
      if (old_id < 0 && ids_[id] < 0) old_id = IdOf(old_roles_, role.stand_in);
      if (old_id < 0) continue;
      ids_[id] = old_id;
      by_role_.push_back(id);
    }
  }

  // Claims are heard from the strongest to the weakest.
  void ChooseHeirs() {
    match_.is_kept.resize(old_.size());
    match_.is_spare.resize(ids_.size());
    for (size_t id = 0; id < ids_.size(); ++id) match_.is_spare[id] = ids_[id] >= 0;
    match_.num_matched = std::ranges::count_if(ids_, [](int64_t id) { return id >= 0; });
    const auto claim = [&](size_t id) {
      if (ids_[id] < 0 || match_.is_kept[ids_[id]]) return;
      match_.is_kept[ids_[id]] = true;
      match_.is_spare[id] = false;
      ++match_.num_kept;
    };
    const auto claim_if = [&](const auto& has_claim) {
      for (size_t id = 0; id < ids_.size(); ++id) {
        if (match_.is_spare[id] && has_claim(id)) claim(id);
      }
    };
    std::ranges::for_each(by_role_, claim);
    if (match_.is_of_subwords) {
      const auto is_piece = [&](size_t id) { return !HasFlag(*new_.details, id, kByteFallback); };
      claim_if([&](size_t id) { return is_piece(id) && new_.text[id] == old_.text[ids_[id]]; });
      claim_if(is_piece);
    }
    claim_if([](size_t) { return true; });
  }

  void SplitUnmatched(const Subwords& subwords) {
    std::vector<int64_t> pieces;
    match_.piece_starts = {0};
    for (size_t id = 0; id < ids_.size(); ++id) {
      pieces.clear();
      if (ids_[id] < 0) subwords.Split(id, pieces);
      std::ranges::copy_if(pieces, std::back_inserter(match_.pieces),
                           [&](int64_t piece) { return piece < usable_; });
      match_.piece_starts.push_back(match_.pieces.size());
    }
  }

  const Vocabulary& new_;
  const Vocabulary& old_;
  int64_t usable_;
  TokenMatch match_;
  std::span<int64_t> ids_;
  Roles old_roles_;
  std::vector<int64_t> by_role_;
};

}  // namespace

int64_t TokenMatch::NewIdOfRole(const std::string& name) const {
  const auto* role = std::ranges::find_if(kRoles, [&](Role known) { return known.name == name; });
  if (role == kRoles.end()) return -1;
  return IdOf(new_roles, new_roles.contains(name) ? role->name : role->stand_in);
}

absl::StatusOr<TokenMatch> MatchTokens(const Vocabulary& new_vocab, const Vocabulary& old_vocab,
                                       int64_t usable_old_tokens, const v1::Remap& options) {
  v1::GenerateVocabRemappingRequest request;
  request.set_on_duplicate(options.on_duplicate());
  WS_ASSIGN_OR_RETURN(VocabRemapping by_spelling,
                      GenerateVocabRemapping(new_vocab, old_vocab, request));
  Matcher matcher(new_vocab, old_vocab, usable_old_tokens, std::move(by_spelling.ids));
  for (const v1::SpecialToken& special : options.special()) {
    WS_RETURN_IF_ERROR(matcher.AddRole(special));
  }
  return std::move(matcher).Finish();
}

}  // namespace warmstore
