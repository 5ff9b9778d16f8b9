#include "server/warm_start/vocabulary_change.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "server/warm_start/tokenizer_files.h"
#include "storage/stored_vocabulary.h"

namespace warmstore {
namespace {

constexpr const char* kUsualName = "tokens";
constexpr int64_t kSamples = 12;
// Of rows that no token stands behind, and so no request has had to carry.
constexpr int64_t kMaxOtherRows = int64_t{1} << 30;

int64_t RoundUp(int64_t count, int64_t multiple) {
  return multiple > 0 ? (count + multiple - 1) / multiple * multiple : count;
}

absl::Status CheckOptions(const v1::Remap& options) {
  for (const v1::TableLayout* layout : {&options.old_layout(), &options.new_layout()}) {
    for (const int64_t count : {layout->leading_rows(), layout->oov_buckets(), layout->rows(),
                                options.pad_to_multiple()}) {
      if (count < 0 || count > kMaxElements)
        return InvalidArgument("{} is not a count of rows", count);
    }
  }
  if (options.new_layout().has_rows() && options.pad_to_multiple() > 0) {
    return InvalidArgument("give rows or pad_to_multiple, not both");
  }
  if (options.min_kept() >= 0 && options.min_kept() <= 1) return absl::OkStatus();
  return InvalidArgument("min_kept is {}, but must be a fraction from 0 to 1", options.min_kept());
}

// The stored vocabulary that the new one takes the place of, if any.
const v1::TensorInfo* FindReplaced(const SourceModel& source, const std::string& name,
                                   int64_t old_size) {
  const auto& stored = source.vocabularies;
  const auto named =
      std::ranges::find(stored, name.empty() ? kUsualName : name, &v1::TensorInfo::name);
  if (named != stored.end()) return &*named;
  return name.empty() && stored.size() == 1 && stored[0].shape(0) == old_size ? stored.data()
                                                                              : nullptr;
}

TableLayout LayoutOf(const v1::TableLayout& given, const v1::VocabularyLayout& usual,
                     size_t tokens) {
  return {given.has_leading_rows() ? given.leading_rows() : usual.leading_rows(),
          static_cast<int64_t>(tokens),
          given.has_oov_buckets() ? given.oov_buckets() : usual.oov_buckets()};
}

// Models pad their tables by a few per cent at most. A wider gap means another tokenizer.
bool ConfigExplains(const ModelConfig& config, const TableLayout& layout,
                    const Vocabulary& old_vocab) {
  return config.vocab_size() &&
         (!old_vocab.files.empty() || std::abs(*config.vocab_size() - layout.used_rows()) <=
                                          std::max<int64_t>(128, *config.vocab_size() / 25));
}

// A caller who asks for a padded height may well have one already.
int64_t HeightByOptions(const TableLayout& layout, const v1::Remap& options,
                        const SourceModel& source) {
  const int64_t used = layout.used_rows();
  for (const int64_t height : {used, std::max(used, options.new_layout().rows()),
                               RoundUp(used, options.pad_to_multiple())}) {
    for (const ModelTensor& tensor : source.tensors) {
      const bool fits = options.tensors().empty() && height != used
                            ? !tensor.shape.empty() && tensor.shape[0] == height
                            : std::ranges::count(tensor.shape, height) > 0;
      if (fits && IsMeant(tensor, options)) return height;
    }
  }
  return used;
}

// Evenly spaced, so that they show the whole range.
template <typename IsWanted>
void Sample(const Vocabulary& vocabulary, int64_t wanted, const IsWanted& is_wanted,
            google::protobuf::RepeatedPtrField<std::string>& samples) {
  constexpr size_t kLongest = 100;
  const int64_t step = std::max<int64_t>(1, wanted / kSamples);
  int64_t until_next = 0;
  for (size_t id = 0; id < vocabulary.size() && samples.size() < kSamples; ++id) {
    if (!is_wanted(id) || until_next-- > 0) continue;
    samples.Add(vocabulary.Spell(id).substr(0, kLongest));
    until_next = step - 1;
  }
}

v1::VocabularyReport Summarise(const VocabularyChange& change, const Vocabulary& old_vocab) {
  const TokenMatch& match = change.plan.match;
  v1::VocabularyReport report;
  report.set_name(change.indexer.name);
  report.set_old_size(change.plan.before.tokens);
  report.set_new_size(change.plan.after.tokens);
  report.set_num_kept(match.num_matched);
  report.set_num_dropped(report.old_size() - match.num_kept);
  const auto is_matched = [&](size_t id) { return match.old_ids()[id] >= 0; };
  const auto is_dropped = [&](size_t id) { return !match.is_kept[id]; };
  Sample(change.new_vocab, match.num_matched, is_matched, *report.mutable_kept_tokens());
  Sample(change.new_vocab, report.new_size() - match.num_matched, std::not_fn(is_matched),
         *report.mutable_new_tokens());
  Sample(old_vocab, report.num_dropped(), is_dropped, *report.mutable_dropped_tokens());
  return report;
}

absl::Status CheckEnoughIsKept(const VocabularyChange& change, const v1::Remap& options) {
  // Two unrelated English tokenizers still share about a third of their tokens.
  const double usual = change.plan.match.is_of_subwords ? 0.25 : 0.5;
  const double least = options.has_min_kept() ? options.min_kept() : usual;
  const int64_t kept = change.plan.match.num_kept;
  const int64_t old_size = change.plan.before.tokens_with_rows();
  const double fraction =
      old_size == 0 ? 1 : static_cast<double>(kept) / static_cast<double>(old_size);
  if (fraction >= least) return absl::OkStatus();
  std::vector<std::string> dropped;
  for (const std::string& token : change.report.dropped_tokens()) {
    if (dropped.size() < 3) dropped.push_back(Quoted(token));
  }
  return FailedPrecondition(
      "only {} of its {} old tokens ({:.1f}%) are among the {} new ones, which lack {}. Is a file "
      "wrong or cut off? If this is meant, lower min_kept from {}",
      kept, old_size, 100 * fraction, change.report.new_size(), fmt::join(dropped, ", "), least);
}

absl::Status LayOut(RemapInput& input, const SourceModel& source, const Vocabulary& old_vocab,
                    const v1::TensorInfo* stored, VocabularyChange& change) {
  const v1::Remap& options = input.options;
  const v1::VocabularyLayout& known =
      stored != nullptr ? stored->layout() : v1::VocabularyLayout::default_instance();
  TableLayout& before = change.plan.before =
      LayoutOf(options.old_layout(), known, old_vocab.size());
  const bool is_as_stored = stored != nullptr && stored->shape(0) == before.tokens;
  if (options.old_layout().has_rows()) {
    before.rows = options.old_layout().rows();
  } else if (is_as_stored && known.num_rows() > 0) {
    before.rows = known.num_rows();
  } else if (change.indexer.name == kUsualName &&
             ConfigExplains(source.config, before, old_vocab)) {
    before.rows = *source.config.vocab_size();
  } else {
    before.rows = HeightByOptions(before, options, source);
  }
  if (before.rows < before.used_rows() &&
      (before.oov_buckets > 0 || before.rows < before.leading_rows)) {
    return InvalidArgument("{} do not fit in the old tables' {} rows", before.Describe(),
                           before.rows);
  }

  v1::VocabularyLayout usual;
  usual.set_leading_rows(before.leading_rows);
  usual.set_oov_buckets(before.oov_buckets);
  if (const auto& own = input.new_vocab.stored_as();
      own && own->layout().leading_rows() + own->layout().oov_buckets() > 0) {
    usual = own->layout();
  }
  TableLayout& after = change.plan.after =
      LayoutOf(options.new_layout(), usual, change.new_vocab.size());
  after.rows = options.new_layout().has_rows()
                   ? options.new_layout().rows()
                   : RoundUp(after.used_rows(), options.pad_to_multiple());
  if (after.rows - after.tokens > kMaxOtherRows) {
    return InvalidArgument("{} leading, bucket and padding rows are over the limit of {}",
                           after.rows - after.tokens, kMaxOtherRows);
  }
  if (after.tokens == 0) return InvalidArgument("the new vocabulary has no tokens");
  if (after.rows >= after.used_rows()) return absl::OkStatus();
  return InvalidArgument("{} do not fit in the {} rows asked for", after.Describe(), after.rows);
}

absl::Status Complete(RemapInput& input, const SourceModel& source, VocabularyChange& change) {
  const v1::Remap& options = input.options;
  WS_RETURN_IF_ERROR(CheckOptions(options));
  if (input.old_vocab.empty()) {
    const auto stored = FindVocabulary(source.version, options.name());
    WS_RETURN_IF_ERROR(Annotate(stored.status(), "no old vocabulary was given"));
    v1::Vocabulary reference;
    reference.mutable_stored()->set_ref(source.version.ref());
    reference.mutable_stored()->set_name(stored->name());
    input.old_vocab.Add(reference);
  }
  WS_ASSIGN_OR_RETURN(Vocabulary old_vocab, input.old_vocab.Finish(source.store));
  WS_ASSIGN_OR_RETURN(change.new_vocab, input.new_vocab.Finish(source.store));

  const std::optional<v1::TensorInfo>& stored_as = input.old_vocab.stored_as();
  const std::string name = options.name().empty() && stored_as ? stored_as->name() : options.name();
  const v1::TensorInfo* replaced = FindReplaced(source, name, std::ssize(old_vocab));
  if (replaced != nullptr) change.indexer = IndexerOf(*replaced);
  if (replaced == nullptr) change.indexer.name = name.empty() ? kUsualName : name;
  WS_RETURN_IF_ERROR(LayOut(input, source, old_vocab, stored_as ? &*stored_as : replaced, change));
  change.indexer.layout = change.plan.before;
  change.indexer.remap = &options;
  change.indexer.is_in_config = source.config.vocab_size() == change.plan.before.rows;

  WS_ASSIGN_OR_RETURN(
      change.plan.match,
      MatchTokens(change.new_vocab, old_vocab, change.plan.before.tokens_with_rows(), options));
  change.report = Summarise(change, old_vocab);
  WS_RETURN_IF_ERROR(CheckEnoughIsKept(change, options));

  if (change.new_vocab.details) change.new_vocab.details->roles = change.plan.match.new_roles;
  if (replaced != nullptr) {
    for (const std::string& file : replaced->layout().files()) old_vocab.files.try_emplace(file);
  }
  WS_RETURN_IF_ERROR(
      CompleteTokenizerFiles(old_vocab, change.plan.match.new_roles, change.new_vocab));
  change.drops_tokenizer = !old_vocab.files.empty() && change.new_vocab.files.empty();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<VocabularyChange> VocabularyChange::Plan(RemapInput& input,
                                                        const SourceModel& source) {
  VocabularyChange change{};
  const absl::Status status = Complete(input, source, change);
  if (status.ok()) return change;
  const std::string& name = input.options.name();
  return Annotate(status, name.empty() ? "the vocabulary" : "the vocabulary " + Quoted(name));
}

Indexer IndexerOf(const v1::TensorInfo& vocabulary) {
  const v1::VocabularyLayout& stored = vocabulary.layout();
  TableLayout layout = LayoutOf({}, stored, vocabulary.shape(0));
  layout.rows = stored.num_rows() > 0 ? stored.num_rows() : layout.used_rows();
  return {vocabulary.name(), layout, nullptr, {stored.indexes().begin(), stored.indexes().end()}};
}

}  // namespace warmstore
