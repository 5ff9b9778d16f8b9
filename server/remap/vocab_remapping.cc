#include "server/remap/vocab_remapping.h"

#include <algorithm>

#include "server/remap/token_index.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

absl::Status CheckSameKind(const Vocabulary& new_vocab, const Vocabulary& old_vocab) {
  if (new_vocab.size() == 0 || old_vocab.size() == 0 ||
      new_vocab.ids().empty() == old_vocab.ids().empty()) {
    return absl::OkStatus();
  }
  const bool new_is_text = new_vocab.ids().empty();
  return InvalidArgument(
      "the {} vocabulary is text and the {} one is integer ids; if the text is ids in decimal, "
      "give it the format \"decimal\"",
      new_is_text ? "new" : "old", new_is_text ? "old" : "new");
}

}  // namespace

absl::StatusOr<VocabRemapping> GenerateVocabRemapping(
    const Vocabulary& new_vocab, const Vocabulary& old_vocab,
    const v1::GenerateVocabRemappingRequest& options) {
  WS_RETURN_IF_ERROR(CheckSameKind(new_vocab, old_vocab));
  const auto new_size = static_cast<int64_t>(new_vocab.size());
  const int64_t offset = options.new_vocab_offset();
  if (offset < 0 || offset > new_size) {
    return InvalidArgument("new_vocab_offset is {}, but the new vocabulary has {} tokens", offset,
                           new_size);
  }
  const int64_t count = options.has_num_new_vocab() ? options.num_new_vocab() : new_size - offset;
  if (count < 0 || count > new_size - offset) {
    return InvalidArgument(
        "num_new_vocab is {} and new_vocab_offset is {}, but the new vocabulary has {} tokens",
        count, offset, new_size);
  }
  auto old_size = static_cast<int64_t>(old_vocab.size());
  if (options.has_old_vocab_size() && options.old_vocab_size() != -1) {
    if (options.old_vocab_size() < 0 || options.old_vocab_size() > old_size) {
      return InvalidArgument("old_vocab_size is {}, but the old vocabulary has {} tokens",
                             options.old_vocab_size(), old_size);
    }
    old_size = options.old_vocab_size();
  }
  if (!v1::OnDuplicate_IsValid(options.on_duplicate())) {
    return InvalidArgument("on_duplicate {} is unknown", static_cast<int>(options.on_duplicate()));
  }

  const TokenIndex index(old_vocab, old_size,
                         options.on_duplicate() == v1::ON_DUPLICATE_LAST
                             ? TokenIndex::Keep::kLast
                             : TokenIndex::Keep::kFirst);
  if (options.on_duplicate() == v1::ON_DUPLICATE_ERROR) {
    if (const auto duplicate = index.FirstDuplicate()) {
      return FailedPrecondition(
          "the old vocabulary has {} twice, at ids {} and {}; choose one by setting on_duplicate "
          "to first or last",
          Quoted(old_vocab.Spell(duplicate->kept_id)), duplicate->kept_id, duplicate->other_id);
    }
  }
  Buffer ids(count * sizeof(int64_t));
  index.Find(new_vocab, offset, ids.As<int64_t>());
  const int64_t num_present = count - std::ranges::count(ids.As<int64_t>(), -1);
  return VocabRemapping{std::move(ids), num_present};
}

}  // namespace warmstore
