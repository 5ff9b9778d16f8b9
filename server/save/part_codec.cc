#include "server/save/part_codec.h"

#include "proto/conversions.h"

namespace warmstore {
namespace {

void AddTokens(const Vocabulary& tokens, stored::Part::Vocabulary& out) {
  v1::Vocabulary& whole = *out.add_tokens();
  whole.mutable_token_ends()->Assign(tokens.text.ends().begin(), tokens.text.ends().end());
  *whole.mutable_token_bytes() = AsText(tokens.text.bytes());
  whole.mutable_ids()->Assign(tokens.ids().begin(), tokens.ids().end());
  if (tokens.details) {
    const StringColumn& meanings = tokens.details->meanings;
    v1::TokenDetails& details = *whole.mutable_details();
    details.mutable_meaning_ends()->Assign(meanings.ends().begin(), meanings.ends().end());
    *details.mutable_meaning_bytes() = AsText(meanings.bytes());
    *details.mutable_flags() = AsText(AsBytes(tokens.details->flags));
    details.mutable_roles()->insert(tokens.details->roles.begin(), tokens.details->roles.end());
  }
  for (const auto& [name, contents] : tokens.files) {
    v1::Vocabulary& file = *out.add_tokens();
    file.set_file_name(name);
    file.set_file_contents(contents);
  }
}

}  // namespace

stored::Part ToPart(const Draft& draft) {
  stored::Part part;
  *part.mutable_metadata() = draft.metadata;
  part.mutable_tensors()->Assign(draft.tensors.begin(), draft.tensors.end());
  part.mutable_structures()->Assign(draft.structures.begin(), draft.structures.end());
  for (const auto& [key, value] : draft.checksums) {
    stored::Part::Checksum& checksum = *part.add_checksums();
    checksum.set_kind(key.kind);
    checksum.set_tensor(key.tensor);
    *checksum.mutable_box() = ToProto(key.box);
    checksum.set_value(value);
  }
  for (const RowUpdate& update : draft.row_updates) {
    stored::Part::RowUpdate& out = *part.add_row_updates();
    *out.mutable_rows() = update.rows;
    *out.mutable_ids() = AsText(AsBytes(update.ids));
    if (update.patch.has_rows()) *out.mutable_patch() = update.patch;
  }
  for (const NewVocabulary& vocabulary : draft.vocabularies) {
    stored::Part::Vocabulary& out = *part.add_vocabularies();
    *out.mutable_declaration() = vocabulary.declaration;
    AddTokens(vocabulary.tokens, out);
  }
  return part;
}

absl::StatusOr<std::unique_ptr<Draft>> FromPart(stored::Part part, Store& store,
                                                const Draft::IsFirst& is_first) {
  auto draft = std::make_unique<Draft>(store);
  draft->metadata.swap(*part.mutable_metadata());
  draft->structures.assign(part.structures().begin(), part.structures().end());
  for (stored::Tensor& tensor : *part.mutable_tensors()) {
    auto& slices = *tensor.mutable_slices();
    const auto is_a_copy = [&](const stored::Slice& slice) {
      return !is_first({tensor.info().kind(), tensor.info().name(), FromProto(slice.box())});
    };
    slices.erase(std::remove_if(slices.begin(), slices.end(), is_a_copy), slices.end());
    draft->tensors.push_back(std::move(tensor));
  }
  for (const stored::Part::Checksum& checksum : part.checksums()) {
    draft->checksums.emplace_back(
        SliceKey{checksum.kind(), checksum.tensor(), FromProto(checksum.box())}, checksum.value());
  }
  for (const stored::Part::RowUpdate& update : part.row_updates()) {
    draft->row_updates.emplace_back(RowUpdate{update.rows(), {}, update.patch()})
        .ids.Append(AsBytes(update.ids()));
  }
  for (const stored::Part::Vocabulary& given : part.vocabularies()) {
    NewVocabulary& vocabulary = draft->vocabularies.emplace_back();
    vocabulary.declaration = given.declaration();
    for (const v1::Vocabulary& tokens : given.tokens()) vocabulary.input.Add(tokens);
    WS_ASSIGN_OR_RETURN(vocabulary.tokens, vocabulary.input.Finish(store));
  }
  return draft;
}

}  // namespace warmstore
