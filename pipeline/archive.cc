#include "pipeline/archive.h"

#include "pipeline/site.h"
#include "wire/proto_fields.h"

namespace warmstore::pipeline {
namespace {

// Stands before each iterator, so that one op's layout can change without the others'.
constexpr uint64_t kLayoutVersion = 1;

Shape ShapeOf(const Leaf& leaf, Kind kind) {
  if (kind == Kind::kSparse)
    return {leaf.dense_shape().As<int64_t>().begin(), leaf.dense_shape().As<int64_t>().end()};
  return leaf.values.shape();
}

// Of a ragged leaf, only the rank is compared.
bool Fits(const Leaf& leaf, const Spec& spec) {
  const Shape shape = ShapeOf(leaf, spec.kind);
  if (!spec.shape || spec.shape->size() != shape.size() + spec.ragged_rank) return !spec.shape;
  for (size_t axis = 0; spec.kind != Kind::kRagged && axis < shape.size(); ++axis) {
    if ((*spec.shape)[axis] != kUnknownLength && (*spec.shape)[axis] != shape[axis]) return false;
  }
  return true;
}

}  // namespace

Archive::Archive(Compilation& compilation, std::string& out)
    : compilation_(compilation), out_(&out) {
  for (size_t i = 0; i < compilation.large_constants.size(); ++i)
    constants_[compilation.large_constants[i].at(0)] = i;
}

Archive::Archive(Compilation& compilation, Run& run, std::string_view saved)
    : compilation_(compilation), run_(&run), in_(saved) {}

void Archive::Expect(bool condition) const {
  if (restores() && !condition) Fail(DataLoss("the iterator's state is malformed"));
}

uint64_t Archive::Varint(uint64_t value, uint64_t most) {
  if (!restores()) {
    AppendVarint(value, *out_);
    return value;
  }
  const std::optional<uint64_t> saved = ConsumeVarint(in_);
  Expect(saved && *saved <= most);
  return *saved;
}

// One of the pipeline's own large constants is saved as its number.
void Archive::KeepArray(Array& array, DType dtype) {
  const std::vector<Array>& constants = compilation_.large_constants;
  const auto found = constants_.find(array.at(0));
  const bool is_constant = found != constants_.end() &&
                           constants[found->second].shape() == array.shape() &&
                           constants[found->second].dtype() == dtype;
  if (const uint64_t number = Varint(is_constant ? found->second + 1 : 0, constants.size())) {
    if (restores()) array = constants[number - 1];
    Expect(array.dtype() == dtype);
    return;
  }
  Shape shape = array.shape();
  shape.resize(Varint(shape.size(), kMaxRank));
  for (int64_t& length : shape) Number(length);
  const uint64_t size = Varint(array.EncodedSize(), in_.size());
  if (!restores()) {
    TextSink sink(*out_);
    OrFail(array.EncodeTo(sink));
    return;
  }
  Expect(size <= in_.size());
  array = Array::Decode(dtype, std::move(shape), AsBytes(in_.substr(0, size)), nullptr);
  in_.remove_prefix(size);
}

void Archive::KeepLeaf(Leaf& leaf, const Spec& spec) {
  if (spec.kind == Kind::kDataset) return KeepDataset(leaf.dataset, spec.dataset->leaves);
  KeepArray(leaf.values, spec.dtype);
  std::vector<Array> parts(leaf.splits().begin(), leaf.splits().end());
  parts.resize(spec.kind == Kind::kSparse ? 2 : spec.ragged_rank);
  for (Array& part : parts) KeepArray(part, DType::kInt64);
  if (!restores()) return;
  if (spec.kind == Kind::kSparse) leaf = MakeSparse(parts[0], leaf.values, parts[1]);
  for (int level = spec.ragged_rank; level-- > 0;) leaf = MakeRagged(leaf, parts[level]);
  Expect(Fits(leaf, spec));
}

void Archive::One(Element& element, const Specs& specs) {
  // Even an element without leaves takes a byte, so that a count cannot outrun the bytes.
  Expect(Varint(specs.size(), specs.size()) == specs.size());
  if (restores()) element.assign(specs.size(), {});
  for (size_t i = 0; i < specs.size(); ++i) KeepLeaf(element[i], specs[i]);
}

void Archive::KeepDataset(std::shared_ptr<const Dataset>& dataset, const Specs& leaves) {
  Expect(++depth_ <= 2 * kMaxDepth);
  Stage& stage =
      compilation_
          .stages[Varint(dataset ? dataset->stage.number : 0, compilation_.stages.size() - 1)];
  Expect(!restores() || Relax(stage.leaves, leaves) == leaves);
  if (!stage.open) {
    std::vector<Element> elements = dataset ? dataset->listed : std::vector<Element>();
    Many(elements, stage.leaves);
    if (restores()) dataset = DatasetOf(std::move(elements), stage, {run_}).dataset;
  } else {
    Element operands;
    if (dataset) {
      operands = dataset->inputs;
      for (const Closure& closure : dataset->functions)
        operands.insert(operands.end(), closure.captures.begin(), closure.captures.end());
    }
    One(operands, stage.operands);
    if (restores()) dataset = std::make_shared<Dataset>(stage, std::move(operands));
  }
  --depth_;
}

void Archive::Input(Iterator& iterator) {
  const uint64_t version = Varint(iterator.state_ ? kLayoutVersion : 0, UINT64_MAX);
  if (version == 0) {
    iterator = {};
    return;
  }
  Expect(++depth_ <= 2 * kMaxDepth && iterator.state_ != nullptr);
  const Stage* const outer = std::exchange(stage_, &iterator.state_->dataset->stage);
  stage_->Blamed([&] {
    if (version > kLayoutVersion)
      Fail(FailedPrecondition("its state is from a newer warmstore; upgrade the server"));
    iterator.state_->Keep(*this);
  });
  stage_ = outer;
  --depth_;
}

void Archive::Inner(Iterator& iterator) {
  bool is_open = iterator.state_ != nullptr;
  Number(is_open);
  if (!is_open) return;
  std::shared_ptr<const Dataset> dataset = restores() ? nullptr : iterator.state_->dataset;
  Context context = restores() ? Context{run_} : iterator.state_->context;
  KeepDataset(dataset, leaves());
  Number(context.key);
  if (restores()) iterator = dataset->Open(context);
  Input(iterator);
}

}  // namespace warmstore::pipeline
