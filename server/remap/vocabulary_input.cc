#include "server/remap/vocabulary_input.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "storage/tensor_reader.h"

namespace warmstore {

void VocabularyInput::Add(const v1::Vocabulary& part) {
  for (const std::string& token : part.tokens()) tokens_.Append(token);
  token_ends_.Append(AsBytes(part.token_ends()));
  token_bytes_.Append(AsBytes(part.token_bytes()));
  ids_.Append(AsBytes(part.ids()));
  if (part.has_stored()) stored_ = part.stored();
  decimal_ |= part.decimal();
}

absl::StatusOr<Vocabulary> VocabularyInput::Finish(Store& store) && {
  const bool is_packed = token_ends_.size() + token_bytes_.size() > 0;
  if (std::ranges::count(std::array{tokens_.size() > 0, is_packed, ids_.size() > 0,
                                    stored_.has_value()},
                         true) > 1) {
    return InvalidArgument("give only one of tokens, token_ends, ids and stored");
  }
  Vocabulary vocabulary{std::move(tokens_), std::move(ids_)};
  if (is_packed) {
    WS_ASSIGN_OR_RETURN(vocabulary.text,
                        StringColumn::FromParts(std::move(token_ends_), std::move(token_bytes_)));
  } else if (stored_) {
    WS_ASSIGN_OR_RETURN(VersionReader version, store.Read(stored_->ref()));
    WS_ASSIGN_OR_RETURN(stored::TensorRecord record, FindVocabulary(version, stored_->name()));
    WS_ASSIGN_OR_RETURN(vocabulary, ReadVocabulary(version, std::move(record)));
  }
  if (decimal_ && vocabulary.ids().empty()) return ParseDecimalIds(vocabulary.text);
  return vocabulary;
}

absl::StatusOr<stored::TensorRecord> FindVocabulary(VersionReader& version,
                                                    const std::string& name) {
  if (!name.empty()) return version.FindTensor(name, v1::KIND_VOCABULARY);
  WS_ASSIGN_OR_RETURN(auto tensors, version.ListTensors());
  std::erase_if(tensors,
                [](const auto& tensor) { return tensor.info().kind() != v1::KIND_VOCABULARY; });
  if (tensors.size() == 1) return std::move(tensors.front());
  if (tensors.empty()) return NotFound("{} was saved without a vocabulary", version.ref());
  std::vector<std::string> names;
  for (const stored::TensorRecord& tensor : tensors) names.push_back(Quoted(tensor.info().name()));
  return InvalidArgument("{} has several vocabularies; name one of {}", version.ref(),
                         fmt::join(names, ", "));
}

absl::StatusOr<Vocabulary> ReadVocabulary(VersionReader& version, stored::TensorRecord record) {
  TensorReader tensor(version, std::move(record));
  WS_ASSIGN_OR_RETURN(Buffer contents, ReadWhole(tensor));
  if (tensor.dtype() == DType::kInt64) return Vocabulary{.id_bytes = std::move(contents)};
  WS_ASSIGN_OR_RETURN(StringColumn text, StringColumn::Decode(AsBytes(contents), tensor.shape()[0]));
  return Vocabulary{.text = std::move(text)};
}

}  // namespace warmstore
