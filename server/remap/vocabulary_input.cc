#include "server/remap/vocabulary_input.h"

#include <algorithm>
#include <array>

#include "storage/stored_vocabulary.h"

namespace warmstore {

void VocabularyInput::Add(const v1::Vocabulary& part) {
  for (const std::string& token : part.tokens()) tokens_.Append(token);
  token_ends_.Append(AsBytes(part.token_ends()));
  token_bytes_.Append(AsBytes(part.token_bytes()));
  ids_.Append(AsBytes(part.ids()));
  if (part.has_stored()) stored_ = part.stored();
  decimal_ |= part.decimal();

  if (part.has_details()) {
    if (!details_) details_.emplace();
    meaning_ends_.Append(AsBytes(part.details().meaning_ends()));
    meaning_bytes_.Append(AsBytes(part.details().meaning_bytes()));
    details_->flags.Append(AsBytes(part.details().flags()));
    details_->roles.insert(part.details().roles().begin(), part.details().roles().end());
  }
  if (!part.file_name().empty() || (files_.empty() && !part.file_contents().empty())) {
    files_.emplace_back(part.file_name(), "");
  }
  if (!files_.empty()) files_.back().second += part.file_contents();
}

int VocabularyInput::ways_given() const {
  const std::array ways = {tokens_.size() > 0, token_ends_.size() + token_bytes_.size() > 0,
                           ids_.size() > 0, stored_.has_value()};
  return static_cast<int>(std::ranges::count(ways, true));
}

absl::StatusOr<Vocabulary> VocabularyInput::Finish(Store& store) {
  if (ways_given() > 1)
    return InvalidArgument("give only one of tokens, token_ends, ids and stored");
  Vocabulary vocabulary{std::move(tokens_), std::move(ids_)};
  if (stored_) {
    WS_ASSIGN_OR_RETURN(VersionReader version, store.Read(stored_->ref()));
    WS_ASSIGN_OR_RETURN(stored_as_, FindVocabulary(version, stored_->name()));
    WS_ASSIGN_OR_RETURN(vocabulary, ReadVocabulary(version, *stored_as_));
  } else if (vocabulary.size() == 0) {
    WS_ASSIGN_OR_RETURN(vocabulary.text,
                        StringColumn::FromParts(std::move(token_ends_), std::move(token_bytes_)));
  }
  if (decimal_ && vocabulary.ids().empty()) return ParseDecimalIds(vocabulary.text);
  for (auto& [name, contents] : files_) vocabulary.files[name] = std::move(contents);
  if (details_) WS_RETURN_IF_ERROR(AttachDetails(vocabulary));
  return vocabulary;
}

absl::Status VocabularyInput::AttachDetails(Vocabulary& vocabulary) {
  TokenDetails& details = vocabulary.details.emplace(*std::move(details_));
  WS_ASSIGN_OR_RETURN(details.meanings,
                      StringColumn::FromParts(std::move(meaning_ends_), std::move(meaning_bytes_)));
  const size_t size = vocabulary.text.size();
  if (!vocabulary.ids().empty() || details.meanings.size() != size ||
      details.flags.size() != size) {
    return InvalidArgument("there are {} text tokens, but {} meanings and {} flags", size,
                           details.meanings.size(), details.flags.size());
  }
  for (const auto& [role, id] : details.roles) {
    if (id >= 0 && static_cast<size_t>(id) < size) continue;
    return InvalidArgument("the role {} has id {}, but there are {} tokens", Quoted(role), id,
                           size);
  }
  return absl::OkStatus();
}

}  // namespace warmstore
