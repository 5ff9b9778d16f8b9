#include "server/save/inheritance.h"

#include <algorithm>
#include <map>

#include "server/save/folding.h"
#include "server/save/structure.h"
#include "storage/stored_vocabulary.h"

namespace warmstore {
namespace {

using Key = std::pair<int, std::string>;

Key KeyOf(const v1::TensorInfo& info) { return {info.kind(), info.name()}; }
Key ArrayKey(const std::string& name) { return {v1::KIND_ARRAY, name}; }

const std::string& OriginalOf(const v1::TensorInfo& info) {
  return info.alias_of().empty() ? info.name() : info.alias_of();
}

absl::Status CheckUpdates(const std::vector<const RowUpdate*>& updates,
                          const v1::TensorInfo& table) {
  std::vector<int64_t> all_ids;
  for (const RowUpdate* update : updates) {
    Shape shape = ShapeOf(update->rows);
    if (!table.shape().empty()) shape[0] = table.shape(0);
    if (update->rows.dtype() != table.dtype() || shape != ShapeOf(table)) {
      return InvalidArgument("it is {} {}, but its updated rows are {} {}", NameOf(DTypeOf(table)),
                             ToString(ShapeOf(table)), NameOf(DTypeOf(update->rows)),
                             ToString(ShapeOf(update->rows)));
    }
    const std::span<const int64_t> ids = update->ids.As<int64_t>();
    if (!ids.empty() && (ids.front() < 0 || ids.back() >= shape[0])) {
      return InvalidArgument("row {} is updated, but it has {} rows",
                             ids.front() < 0 ? ids.front() : ids.back(), shape[0]);
    }
    if (updates.size() > 1) all_ids.insert(all_ids.end(), ids.begin(), ids.end());
  }
  std::ranges::sort(all_ids);
  const auto repeat = std::ranges::adjacent_find(all_ids);
  return repeat == all_ids.end() ? absl::OkStatus()
                                 : InvalidArgument("row {} is updated twice", *repeat);
}

class Heir {
 public:
  Heir(VersionReader& base, stored::Manifest old, Upload& upload, Contents& contents)
      : base_(base), old_(std::move(old)), upload_(upload), contents_(contents) {
    for (stored::Tensor& tensor : *old_.mutable_tensors()) {
      // A position in the data belongs with the weights that it was saved with.
      if (tensor.info().kind() != v1::KIND_ITERATOR) inherited_[KeyOf(tensor.info())] = &tensor;
    }
    for (stored::Tensor& tensor : contents.tensors)
      given_.try_emplace(KeyOf(tensor.info()), &tensor);
  }

  absl::Status Run() {
    WS_RETURN_IF_ERROR(MergeStructures());
    FollowTies();
    WS_RETURN_IF_ERROR(ReplaceVocabularies());
    WS_RETURN_IF_ERROR(UpdateRows());
    contents_.tensors = InBaseOrder();
    return absl::OkStatus();
  }

 private:
  // A tensor whose place the new structure gives to something else is left out.
  absl::Status MergeStructures() {
    const bool base_has_structure = inherited_.erase(Key(v1::KIND_STRUCTURE, "")) > 0;
    if (!base_has_structure && !contents_.structure) return absl::OkStatus();
    v1::Value structure;
    std::vector<std::string> arrays;
    for (const stored::Tensor& tensor : old_.tensors()) {
      if (tensor.info().kind() == v1::KIND_ARRAY) arrays.push_back(tensor.info().name());
    }
    if (base_has_structure) {
      WS_ASSIGN_OR_RETURN(structure, ReadStructure(base_));
    }
    WS_RETURN_IF_ERROR(AddMissing(arrays, structure));
    if (contents_.structure) {
      // Tensors that the base holds by their whole names move into the new nesting.
      if (!base_has_structure) {
        const auto nested = TensorsIn(*contents_.structure);
        std::vector<std::string> flat = arrays;
        std::erase_if(flat, [&](const std::string& name) { return nested.contains(name); });
        structure.Clear();
        WS_RETURN_IF_ERROR(AddMissing(flat, structure));
      }
      MergeOver(*contents_.structure, structure);
    }
    const auto placed = TensorsIn(structure);
    for (const std::string& name : arrays) {
      if (!placed.contains(name)) left_out_.insert(name);
    }
    contents_.structure = std::move(structure);
    return absl::OkStatus();
  }

  // Of tensors that are tied, those not given become aliases of the first that is.
  void FollowTies() {
    std::map<std::string, std::vector<stored::Tensor*>> ties;
    for (stored::Tensor& tensor : *old_.mutable_tensors()) {
      if (tensor.info().kind() == v1::KIND_ARRAY)
        ties[OriginalOf(tensor.info())].push_back(&tensor);
    }
    for (auto& [original, members] : ties) {
      const auto is_given = [&](const stored::Tensor* member) {
        return given_.contains(KeyOf(member->info()));
      };
      const auto stays = [&](const stored::Tensor* member) {
        return !left_out_.contains(member->info().name());
      };
      auto leader = std::ranges::find_if(members, is_given);
      const bool is_replaced = leader != members.end();
      if (!is_replaced) leader = std::ranges::find_if(members, stays);
      if (leader == members.end() || (!is_replaced && leader == members.begin())) continue;
      if (!is_replaced) {  // The original is left out, so an alias takes its data over.
        (*leader)->mutable_info()->clear_alias_of();
        *(*leader)->mutable_slices() = members.front()->slices();
        *(*leader)->mutable_patches() = members.front()->patches();
      }
      const v1::TensorInfo info =
          (is_replaced ? given_[KeyOf((*leader)->info())] : *leader)->info();
      for (stored::Tensor* member : members) {
        if (is_replaced) replaced_.insert(member->info().name());
        if (member == *leader) continue;
        const std::string name = member->info().name();
        member->Clear();
        *member->mutable_info() = MakeTensorInfo(name, DTypeOf(info), ShapeOf(info));
        member->mutable_info()->set_alias_of(OriginalOf(info));
      }
    }
  }

  bool KeepsOldRows(const v1::TensorInfo& array) const {
    return array.kind() == v1::KIND_ARRAY && !replaced_.contains(array.name()) &&
           !left_out_.contains(array.name());
  }

  // Where nobody has said what a vocabulary indexes, it may be any tensor of its length.
  absl::Status CheckNothingStaysUnder(const v1::TensorInfo& vocabulary,
                                      const v1::VocabularyLayout& new_layout) const {
    const v1::VocabularyLayout& layout = vocabulary.layout();
    const auto& known = layout.indexes().empty() ? new_layout.indexes() : layout.indexes();
    const int64_t height = layout.leading_rows() + vocabulary.shape(0) + layout.oov_buckets();
    const bool has_padding =
        std::ranges::none_of(old_.tensors(), [&](const stored::Tensor& tensor) {
          return tensor.info().kind() == v1::KIND_ARRAY &&
                 std::ranges::count(tensor.info().shape(), height) > 0;
        });
    for (const stored::Tensor& tensor : old_.tensors()) {
      const v1::TensorInfo& info = tensor.info();
      const auto is_long_enough = [&](int64_t length) {
        return has_padding ? length > height : length == height;
      };
      const bool is_indexed =
          known.empty() ? std::ranges::any_of(info.shape(), is_long_enough)
                        : std::ranges::count(known, info.name(), &v1::TensorAxis::tensor) > 0;
      if (!is_indexed || !KeepsOldRows(info)) continue;
      return FailedPrecondition(
          "the vocabulary {} changes, but {}, which it {}, would keep its rows from {}. Give that "
          "tensor whole, or use a warm start{}",
          Quoted(vocabulary.name()), Quoted(info.name()), known.empty() ? "may index" : "indexes",
          base_.ref(),
          known.empty() ? ", or list the tensors that it does index in ws.Vocabulary" : "");
    }
    return absl::OkStatus();
  }

  absl::Status ReplaceVocabularies() {
    for (NewVocabulary* vocabulary : std::exchange(contents_.vocabularies, {})) {
      const auto old = inherited_.find(Key(v1::KIND_VOCABULARY, vocabulary->declaration.name()));
      if (old != inherited_.end()) {
        const v1::TensorInfo info = old->second->info();
        v1::VocabularyLayout& layout = *vocabulary->declaration.mutable_layout();
        WS_ASSIGN_OR_RETURN(const Vocabulary old_tokens, ReadVocabulary(base_, info));
        const bool is_same = HaveSameTokens(old_tokens, vocabulary->tokens);
        if (is_same && layout.ByteSizeLong() == 0 && !vocabulary->tokens.details) continue;
        if (!is_same || layout.leading_rows() != info.layout().leading_rows()) {
          WS_RETURN_IF_ERROR(CheckNothingStaysUnder(info, layout));
        }
        if (layout.indexes().empty()) *layout.mutable_indexes() = info.layout().indexes();
        if (is_same) layout.set_num_rows(info.layout().num_rows());
        absl::erase_if(inherited_,
                       [&](const auto& entry) { return IsPartOf(entry.second->info(), info); });
      }
      for (const auto& [file, text] : vocabulary->tokens.files)
        inherited_.erase(Key(v1::KIND_FILE, file));
      contents_.vocabularies.push_back(vocabulary);
    }
    return absl::OkStatus();
  }

  absl::Status UpdateRows() {
    std::map<std::string, std::vector<const RowUpdate*>> by_table;
    for (const RowUpdate* update : contents_.row_updates) {
      const std::string& name = update->rows.name();
      WS_RETURN_IF_ERROR(base_.FindTensor(name, v1::KIND_ARRAY).status());
      const v1::TensorInfo& info = inherited_.at(ArrayKey(name))->info();
      if (!KeepsOldRows(info))
        return InvalidArgument("{} is both replaced and updated by rows", Quoted(name));
      by_table[OriginalOf(info)].push_back(update);
    }
    for (const auto& [name, updates] : by_table) {
      stored::Tensor& table = *inherited_.at(ArrayKey(name));
      WS_RETURN_IF_ERROR(Annotate(CheckUpdates(updates, table.info()), Quoted(name)));
      WS_RETURN_IF_ERROR(FoldPatches(base_, upload_, table));
      for (const RowUpdate* update : updates) {
        if (update->patch.has_rows()) *table.add_patches() = update->patch;
      }
    }
    return absl::OkStatus();
  }

  // An alias whose original comes later waits for the end.
  std::vector<stored::Tensor> InBaseOrder() {
    std::vector<stored::Tensor*> order;
    absl::flat_hash_set<const stored::Tensor*> placed;
    for (stored::Tensor& tensor : *old_.mutable_tensors()) {
      const v1::TensorInfo& info = tensor.info();
      if (const auto given = given_.find(KeyOf(info)); given != given_.end()) {
        placed.insert(order.emplace_back(given->second));
      } else if (inherited_.contains(KeyOf(info)) &&
                 !(info.kind() == v1::KIND_ARRAY && left_out_.contains(info.name()))) {
        order.push_back(&tensor);
      }
    }
    for (stored::Tensor& tensor : contents_.tensors) {
      if (!placed.contains(&tensor)) order.push_back(&tensor);
    }
    std::vector<stored::Tensor> tensors;
    std::vector<stored::Tensor> waiting;
    absl::flat_hash_set<Key> listed;
    for (stored::Tensor* tensor : order) {
      const v1::TensorInfo& info = tensor->info();
      listed.insert(KeyOf(info));
      (listed.contains(Key(info.kind(), OriginalOf(info))) ? tensors : waiting)
          .push_back(std::move(*tensor));
    }
    std::ranges::move(waiting, std::back_inserter(tensors));
    return tensors;
  }

  VersionReader& base_;
  stored::Manifest old_;
  Upload& upload_;
  Contents& contents_;
  absl::flat_hash_map<Key, stored::Tensor*> inherited_;
  absl::flat_hash_map<Key, stored::Tensor*> given_;
  absl::flat_hash_set<std::string> replaced_;  // Given, or tied to one that is.
  absl::flat_hash_set<std::string> left_out_;
};

}  // namespace

absl::Status Inherit(VersionReader& base, Upload& upload, Contents& contents) {
  WS_ASSIGN_OR_RETURN(stored::Manifest old, base.ToManifest());
  return Heir(base, std::move(old), upload, contents).Run();
}

}  // namespace warmstore
