#include "server/warm_start/warm_start.h"

#include <algorithm>

#include "server/warm_start/axis_remapping.h"
#include "server/warm_start/renaming.h"
#include "server/warm_start/tensor_policy.h"
#include "storage/spool.h"
#include "storage/stored_vocabulary.h"
#include "storage/tensor_reader.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

// One axis of a tensor to remap, and its entry in the report.
struct Step {
  AxisRemapping remapping;
  v1::TensorReport* report;
};

class WarmStarter {
 public:
  WarmStarter(Store& store, VersionReader& version, WarmStartInput& input,
              absl::FunctionRef<absl::Status()> proceed)
      : source_{store, version}, input_(input), request_(input.options), proceed_(proceed) {}

  absl::Status Plan() {
    *report_.mutable_source() = source_.version.info();
    WS_RETURN_IF_ERROR(ReadSource());
    WS_ASSIGN_OR_RETURN(renaming_, Renaming::Plan(request_, arrays_));
    WS_RETURN_IF_ERROR(PlanVocabularies());
    WS_ASSIGN_OR_RETURN(found_, Discover(source_.tensors, indexers_));
    for (const std::string& note : found_.notes) report_.add_notes(note);
    for (size_t i = 0; i < changes_.size(); ++i) WS_RETURN_IF_ERROR(PlanTensors(i));
    if (!source_.config.empty() && new_configs_.empty() && !changes_.empty()) {
      report_.add_notes(
          "the config is left as it was, as its vocab_size is not these tables' height");
    }
    return absl::OkStatus();
  }

  absl::Status MeasureOnly() {
    for (const auto& [name, steps] : steps_) {
      WS_RETURN_IF_ERROR(Remap(name, steps, [](Bytes) { return absl::OkStatus(); }));
    }
    return absl::OkStatus();
  }

  absl::Status Commit(const VersionIdentity& identity) {
    upload_ = source_.store.NewUpload();
    WS_RETURN_IF_ERROR(manifest_.SetMetadata(old_manifest_.metadata()));
    // First, so that their memory is free before the tensors need it.
    for (size_t i = 0; i < changes_.size(); ++i) WS_RETURN_IF_ERROR(WriteNewVocabulary(i));
    for (stored::Tensor& tensor : *old_manifest_.mutable_tensors()) {
      WS_RETURN_IF_ERROR(CarryOver(std::move(tensor)));
    }
    WS_RETURN_IF_ERROR(upload_->Finish());
    WS_RETURN_IF_ERROR(proceed_());
    WS_ASSIGN_OR_RETURN(*report_.mutable_version(),
                        source_.store.Commit(identity, std::move(manifest_).Build()));
    return absl::OkStatus();
  }

  v1::WarmStartResponse& report() { return report_; }

 private:
  absl::Status ReadSource() {
    WS_ASSIGN_OR_RETURN(old_manifest_, source_.version.ToManifest());
    std::map<std::string, std::string> configs;
    std::string graph;
    for (const stored::Tensor& tensor : old_manifest_.tensors()) {
      const v1::TensorInfo& info = tensor.info();
      if (info.kind() == v1::KIND_VOCABULARY) source_.vocabularies.push_back(info);
      if (info.kind() == v1::KIND_ARRAY) arrays_.push_back(info);
      if (info.kind() == v1::KIND_FILE && ModelConfig::IsConfigFile(info.name())) {
        WS_ASSIGN_OR_RETURN(configs[info.name()],
                            ReadBlob(source_.version, info.name(), info.kind()));
      } else if (info.name() == kObjectGraph && info.dtype() == v1::DTYPE_STRING &&
                 info.shape().empty()) {
        WS_ASSIGN_OR_RETURN(graph, ReadBlob(source_.version, info.name(), info.kind()));
        graph.erase(0, sizeof(uint64_t));
        if (!request_.renames().empty()) {
          report_.add_notes("tf.train.Checkpoint.restore will not find the renamed tensors");
        }
      }
    }
    for (const v1::TensorInfo& info : request_.absent_tensors()) {
      WS_RETURN_IF_ERROR(DTypeFromNumber(info.dtype()).status());
      WS_RETURN_IF_ERROR(CheckShape(ShapeOf(info)));
      arrays_.push_back(info);
    }
    source_.tensors = DescribeModel(arrays_, graph);
    WS_ASSIGN_OR_RETURN(source_.config, ModelConfig::Parse(std::move(configs)));
    return absl::OkStatus();
  }

  // Indexer i is that of change i. Those of the other stored vocabularies follow.
  absl::Status PlanVocabularies() {
    if (input_.remaps.empty() && renaming_.empty())
      return InvalidArgument("no new vocabulary was given");
    for (RemapInput& remap : input_.remaps) {
      WS_RETURN_IF_ERROR(proceed_());
      WS_ASSIGN_OR_RETURN(VocabularyChange change, VocabularyChange::Plan(remap, source_));
      const std::string& name = change.indexer.name;
      if (IsChanged(name)) return InvalidArgument("the vocabulary {} is given twice", Quoted(name));
      if (const TokenMatch& match = change.plan.match; match.num_matched > match.num_kept) {
        report_.add_notes(
            fmt::format("{} new tokens match an old one that another does too; in a head they "
                        "start from the mean",
                        match.num_matched - match.num_kept));
      }
      if (change.drops_tokenizer) {
        report_.add_notes(
            "the old tokenizer's files are left out, and the new vocabulary has none");
      }
      *report_.add_vocabularies() = change.report;
      indexers_.push_back(change.indexer);
      changes_.push_back(std::move(change));
    }
    for (const v1::TensorInfo& vocabulary : source_.vocabularies) {
      if (!IsChanged(vocabulary.name())) indexers_.push_back(IndexerOf(vocabulary));
    }
    return absl::OkStatus();
  }

  bool IsChanged(const std::string& vocabulary) const {
    return std::ranges::any_of(
        changes_, [&](const auto& change) { return change.indexer.name == vocabulary; });
  }

  absl::Status PlanTensors(size_t index) {
    const VocabularyChange& change = changes_[index];
    const Indexer& indexer = indexers_[index];
    Family family{{}, *indexer.remap, request_.seed(), change.plan.match.is_of_subwords};
    if (indexer.is_in_config) family.config_ties_head = source_.config.ties_head();
    std::ranges::copy_if(found_.moving, std::back_inserter(family.weights), [&](const auto& axis) {
      return axis.vocabulary == &indexer && axis.tensor->slot == Slot::kNone;
    });
    for (const IndexedAxis& member : found_.moving) {
      if (member.vocabulary != &indexer) continue;
      WS_ASSIGN_OR_RETURN(const TensorPolicy policy, family.PolicyFor(member));
      WS_RETURN_IF_ERROR(AddStep(member, change.plan, policy));
    }
    if (!indexer.is_in_config || !new_configs_.empty()) return absl::OkStatus();
    WS_ASSIGN_OR_RETURN(
        UpdatedConfig updated,
        source_.config.Update(change.plan, !change.new_vocab.files.empty(), report_));
    new_configs_ = std::move(updated.files);
    return PlanPositions(indexer, updated.position_shift);
  }

  absl::Status PlanPositions(const Indexer& indexer, int64_t shift) {
    if (shift == 0) return absl::OkStatus();
    for (const ModelTensor& tensor : source_.tensors) {
      if (!tensor.name.ends_with("position_embeddings.weight") || tensor.shape.empty()) continue;
      RowPlan& plan = position_plans_.emplace_back(RowPlan::Shifted(tensor.shape[0], shift));
      WS_RETURN_IF_ERROR(AddStep({&tensor, 0, &indexer}, plan, {"positions, counted from pad"}));
    }
    return absl::OkStatus();
  }

  absl::Status AddStep(const IndexedAxis& member, const RowPlan& plan, const TensorPolicy& policy) {
    const ModelTensor& tensor = *member.tensor;
    std::vector<Step>& steps = steps_[tensor.name];
    const AxisRemapping remapping{&plan,        policy.rows,
                                  tensor.dtype, steps.empty() ? tensor.shape : NewShape(steps),
                                  member.axis,  request_.max_rows_in_memory()};
    WS_RETURN_IF_ERROR(Annotate(remapping.Check(), Quoted(tensor.name)));
    v1::TensorReport& entry = *steps.emplace_back(Step{remapping, report_.add_tensors()}).report;
    const Shape new_shape = NewShape(steps);
    entry.set_name(renaming_(tensor.name));
    entry.set_vocabulary(member.vocabulary->name);
    entry.set_axis(member.axis);
    entry.set_role(policy.role);
    entry.mutable_old_shape()->Assign(remapping.old_shape.begin(), remapping.old_shape.end());
    entry.mutable_new_shape()->Assign(new_shape.begin(), new_shape.end());
    entry.set_initializer(policy.rows.DescribeNewRows());
    plan.Count(policy.rows.one_heir, entry);
    if (!request_.dry_run() &&
        std::ranges::count(request_.absent_tensors(), tensor.name, &v1::TensorInfo::name) > 0) {
      return FailedPrecondition("{} must move, but is absent", Quoted(tensor.name));
    }
    return Annotate(CheckShape(new_shape), Quoted(tensor.name));
  }

  static Shape NewShape(const std::vector<Step>& steps) {
    const AxisRemapping& last = steps.back().remapping;
    Shape shape = last.old_shape;
    shape[last.axis] = last.plan->after.rows;
    return shape;
  }

  // Where a tensor moves on two axes, the first step's result waits in a spool.
  absl::Status Remap(const std::string& name, const std::vector<Step>& steps,
                     const ElementSink& sink) {
    WS_ASSIGN_OR_RETURN(TensorReader tensor, TensorReader::Open(source_.version, name));
    tensor.LimitReadsToRows(request_.max_rows_in_memory());
    int64_t position = 0;
    ElementSource read = [&](MutableBytes out) {
      WS_RETURN_IF_ERROR(proceed_());
      const int64_t count = std::ssize(out) * 8 / TraitsOf(tensor.dtype()).bits;
      return tensor.ReadElements(std::exchange(position, position + count), out);
    };
    for (const Step& step : steps) {
      auto spool = std::make_shared<Spool>(source_.store.folder());
      const ElementSink write = [&](Bytes bytes) {
        WS_RETURN_IF_ERROR(proceed_());
        return &step == &steps.back() ? sink(bytes) : spool->Append(bytes);
      };
      WS_RETURN_IF_ERROR(step.remapping.Run(source_.store.folder(), read, write,
                                            request_.measure_norms() ? step.report : nullptr));
      read = [spool](MutableBytes out) { return spool->Read(out); };
    }
    return absl::OkStatus();
  }

  absl::Status WriteNewVocabulary(size_t index) {
    VocabularyChange& change = changes_[index];
    v1::VocabularyDeclaration declaration;
    declaration.set_name(change.indexer.name);
    v1::VocabularyLayout& layout = *declaration.mutable_layout();
    layout.set_leading_rows(change.plan.after.leading_rows);
    layout.set_oov_buckets(change.plan.after.oov_buckets);
    layout.set_num_rows(change.plan.after.rows);
    for (const IndexedAxis& member : found_.moving) {
      if (member.vocabulary != &indexers_[index]) continue;
      v1::TensorAxis& indexed = *layout.add_indexes();
      indexed.set_tensor(renaming_(member.tensor->name));
      indexed.set_axis(member.axis);
    }
    return WriteVocabulary(declaration, std::exchange(change.new_vocab, {}), *upload_, manifest_);
  }

  absl::Status CarryOver(stored::Tensor tensor) {
    v1::TensorInfo& info = *tensor.mutable_info();
    if (info.kind() == v1::KIND_ARRAY) return CarryOverArray(std::move(tensor));
    if (manifest_.Has(info)) return absl::OkStatus();
    for (const v1::TensorInfo& vocabulary : source_.vocabularies) {
      if (IsChanged(vocabulary.name()) && IsPartOf(info, vocabulary)) return absl::OkStatus();
    }
    if (info.kind() == v1::KIND_FILE && new_configs_.contains(info.name())) {
      return WriteBlob(info.name(), info.kind(), new_configs_[info.name()], *upload_, manifest_);
    }
    if (info.kind() == v1::KIND_STRUCTURE && !renaming_.empty()) {
      WS_ASSIGN_OR_RETURN(v1::Value structure, ReadStructure(source_.version));
      WS_RETURN_IF_ERROR(renaming_.ApplyTo(structure));
      return WriteBlob(info.name(), info.kind(), structure.SerializeAsString(), *upload_,
                       manifest_);
    }
    if (info.kind() == v1::KIND_VOCABULARY) {
      for (v1::TensorAxis& indexed : *info.mutable_layout()->mutable_indexes()) {
        indexed.set_tensor(renaming_(indexed.tensor()));
      }
    }
    return manifest_.Add(std::move(tensor));
  }

  absl::Status CarryOverArray(stored::Tensor tensor) {
    v1::TensorInfo& info = *tensor.mutable_info();
    const bool is_alias = !info.alias_of().empty();
    const auto steps = steps_.find(is_alias ? info.alias_of() : info.name());
    info.set_name(renaming_(info.name()));
    if (is_alias) info.set_alias_of(renaming_(info.alias_of()));
    if (steps != steps_.end()) {
      const Shape shape = NewShape(steps->second);
      info.mutable_shape()->Assign(shape.begin(), shape.end());
    }
    if (steps != steps_.end() && !is_alias) {
      v1::TensorDeclaration declaration;
      *declaration.mutable_info() = info;
      WS_ASSIGN_OR_RETURN(tensor, upload_->Declare(declaration));
      WS_RETURN_IF_ERROR(
          Remap(steps->first, steps->second, [&](Bytes bytes) { return upload_->Append(bytes); }));
    }
    return manifest_.Add(std::move(tensor));
  }

  SourceModel source_;
  WarmStartInput& input_;
  const v1::WarmStartRequest& request_;
  absl::FunctionRef<absl::Status()> proceed_;

  stored::Manifest old_manifest_;
  std::vector<v1::TensorInfo> arrays_;
  Renaming renaming_;
  std::deque<VocabularyChange> changes_;
  std::deque<RowPlan> position_plans_;
  std::vector<Indexer> indexers_;
  Discovery found_;
  std::map<std::string, std::vector<Step>> steps_;
  std::map<std::string, std::string> new_configs_;
  v1::WarmStartResponse report_;

  std::unique_ptr<Upload> upload_;
  ManifestBuilder manifest_;
};

}  // namespace

absl::Status WarmStartInput::Add(v1::WarmStartRequest& part) {
  if (part.has_remap()) remaps.emplace_back().options = part.remap();
  if (part.has_new_vocab() || part.has_old_vocab()) {
    if (remaps.empty()) return InvalidArgument("a vocabulary comes before any `remap`");
    remaps.back().new_vocab.Add(part.new_vocab());
    remaps.back().old_vocab.Add(part.old_vocab());
  }
  part.clear_remap();
  part.clear_new_vocab();
  part.clear_old_vocab();
  part.DiscardUnknownFields();
  options.MergeFrom(part);
  return absl::OkStatus();
}

absl::StatusOr<v1::WarmStartResponse> WarmStart(Store& store, WarmStartInput input,
                                                absl::FunctionRef<absl::Status()> proceed) {
  const v1::WarmStartRequest& request = input.options;
  VersionIdentity identity{{request.name()},
                           request.version_id().empty() ? RandomId() : request.version_id()};
  if (request.has_step()) identity.ref.step = request.step();
  WS_ASSIGN_OR_RETURN(const auto saved_by_earlier_try, store.Precheck(identity));
  WS_ASSIGN_OR_RETURN(VersionReader source, store.Read(request.source_ref(), request.source_id()));

  WarmStarter starter(store, source, input, proceed);
  WS_RETURN_IF_ERROR(starter.Plan());
  if (saved_by_earlier_try) *starter.report().mutable_version() = *saved_by_earlier_try;
  if (!request.dry_run() && !saved_by_earlier_try) {
    WS_RETURN_IF_ERROR(starter.Commit(identity));
  } else if (request.measure_norms()) {
    WS_RETURN_IF_ERROR(starter.MeasureOnly());
  }
  return std::move(starter.report());
}

}  // namespace warmstore
