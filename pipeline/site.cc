#include "pipeline/site.h"

#include <algorithm>

namespace warmstore::pipeline {
namespace {

constexpr size_t kMaxPlanLines = 200;

bool MayBeScalar(const Spec& spec) {
  return spec.kind == Kind::kDense && (!spec.shape || spec.shape->empty());
}

}  // namespace

Site::Site(Compilation& compilation, const Node& node, std::span<const Operand> values)
    : compilation_(compilation), node_(node), values_(values), functions_(node.functions.size()) {
  for (const uint32_t number : node.inputs) {
    if (number >= values.size()) Refuse("there is no value {} yet", number);
    inputs_.push_back(&values[number]);
    digest_ = Digest(digest_, values[number].digest);
  }
  AddToDigest(AsBytes(node.op));
  for (const auto& [name, value] : node.attributes) {
    if (name == "num_parallel_calls") continue;  // It changes no result.
    for (const Bytes part : {AsBytes(name), AsBytes(value.ints), AsBytes(value.reals)})
      AddToDigest(part);
    for (const std::string& text : value.texts) AddToDigest(AsBytes(text));
  }
}

Environment& Site::environment(const char* what) const {
  if (compilation_.environment == nullptr) {
    Fail(FailedPrecondition("only the server knows {}; ask it, with client.describe(dataset)",
                            what));
  }
  return *compilation_.environment;
}

const Operand& Site::operand(size_t input) const {
  if (input >= arity()) Refuse("it has only {} inputs", arity());
  return *inputs_[input];
}

const Spec& Site::Dense(size_t input) const {
  if (spec(input).kind != Kind::kDense)
    Refuse("it takes a dense tensor, not {}", spec(input).Describe());
  return spec(input);
}

const Spec& Site::OfDType(size_t input, DType dtype) const {
  if (Dense(input).dtype != dtype)
    Refuse("it takes {}, not {}", NameOf(dtype), spec(input).Describe());
  return spec(input);
}

const DatasetType& Site::Input(size_t input) const {
  if (spec(input).kind != Kind::kDataset)
    Refuse("it takes a dataset, not {}", spec(input).Describe());
  return *spec(input).dataset;
}

std::optional<int64_t> Site::Count(size_t input) const {
  if (!MayBeScalar(spec(input)) || !IsInteger(spec(input).dtype)) {
    Refuse("it takes an integer scalar, not {}", spec(input).Describe());
  }
  return constant(input) ? std::optional(ToInt(*constant(input))) : std::nullopt;
}

const Spec& Site::Integers(size_t input) const {
  const Spec& given = Dense(input);
  // Python's empty list has the dtype float32.
  if (!IsInteger(given.dtype) && !(constant(input) && constant(input)->size() == 0))
    Refuse("it takes integers, not {}", given.Describe());
  return given;
}

Array Site::Scalar(size_t input, DType dtype, std::string_view what) const {
  const std::optional<Array>& value =
      operand(input).literal ? operand(input).literal : constant(input);
  if (!value || value->rank() != 0) Refuse("{} must be a constant scalar", what);
  return CastExactly(*value, dtype);
}

PartialShape Site::Lengths(size_t input) const {
  const std::optional<Array>& value = constant(input);
  if (!value || !IsInteger(value->dtype()) || value->rank() > 1 ||
      value->size() > static_cast<int64_t>(kMaxRank)) {
    return operand(input).lengths;
  }
  Shape lengths;
  for (const int64_t length : ToInts(*value))
    lengths.push_back(length < 0 || length > INT32_MAX ? kUnknownLength : length);
  return lengths;
}

DType Site::Unify(size_t first) {
  // Among literals alone, a float decides.
  size_t leader = first;
  const auto claim = [&](size_t input) {
    return !operand(input).literal ? 2 : IsFloat(spec(input).dtype) ? 1 : 0;
  };
  for (size_t input = first; input < arity(); ++input)
    leader = claim(input) > claim(leader) ? input : leader;
  const DType dtype = Dense(leader).dtype;
  for (size_t input = first; input < arity(); ++input) {
    if (Dense(input).dtype == dtype) continue;
    if (!operand(input).literal)
      Refuse("{} and {} differ in dtype; use ws.cast", spec(leader).Describe(),
             spec(input).Describe());
    const Array adopted = CastExactly(*operand(input).literal, dtype);
    inputs_[input] = &(adopted_[input] = {SpecOf(adopted), adopted});
  }
  return dtype;
}

const Attribute& Site::attribute(std::string_view name) const {
  static const Attribute kAbsent;
  const auto found = node_.attributes.find(name);
  return found == node_.attributes.end() ? kAbsent : found->second;
}

int64_t Site::Int(std::string_view name, int64_t otherwise) const {
  return attribute(name).ints.empty() ? otherwise : attribute(name).ints[0];
}

std::string Site::Text(std::string_view name) const {
  return attribute(name).texts.empty() ? "" : attribute(name).texts[0];
}

DType Site::DTypeOf(std::string_view name) const {
  return ZeroOf(OrFail(DTypeFromNumber(static_cast<int>(Int(name))))).dtype();
}

uint64_t Site::Seed() const {
  return Int("seed",
             static_cast<int64_t>(RandomBits(compilation_.seed, compilation_.stages.size())));
}

const Specs& Site::CompileFunction(size_t index, const Specs& arguments) {
  if (index >= functions_.size()) Refuse("it has only {} functions", functions_.size());
  const Graph& graph = node_.functions[index];
  if (graph.num_arguments != arguments.size()) {
    Refuse("its function takes {} leaves, but is given {}", graph.num_arguments, arguments.size());
  }
  std::vector<Operand> known;
  for (const Spec& argument : arguments) {
    known.push_back({.spec = argument, .digest = Digest(Digest(digest_, index), known.size())});
    known.back().spec.is_ragged_row = false;
  }
  for (const uint32_t number : graph.captures) {
    if (number >= values_.size()) Refuse("there is no value {} to capture", number);
    known.push_back(values_[number]);
  }
  functions_[index] = Compile(compilation_, graph, std::move(known));
  return functions_[index]->result_specs;
}

void Site::CompileCounter(size_t index, const Specs& arguments, const char* what) {
  const Specs& results = CompileFunction(index, arguments);
  if (results.size() == 1 && MayBeScalar(results[0]) && IsInteger(results[0].dtype)) return;
  Refuse("{} must return an integer scalar, not {}", what,
         results.size() == 1 ? results[0].Describe() : "several leaves");
}

const DatasetType& Site::CompileDatasetMaker(size_t index, const Specs& arguments) {
  const Specs& results = CompileFunction(index, arguments);
  if (results.size() != 1 || results[0].kind != Kind::kDataset)
    Refuse("its function must return a dataset");
  return *results[0].dataset;
}

uint64_t Site::digest() const {
  uint64_t digest = digest_;
  for (const auto& function : functions_) digest = Digest(digest, function ? function->digest : 0);
  return digest;
}

void Site::AddSource(std::string name, uint64_t stamp) const {
  const uint64_t digest = Digest(stamp, AsBytes(name));
  compilation_.sources.push_back({std::move(name), digest});
}

Stage& Site::NewStage(const std::string& name, Specs leaves) const {
  Stage& stage = compilation_.stages.emplace_back();
  stage.number = compilation_.stages.size() - 1;
  stage.name = fmt::format("stage {} ({})", stage.number + 1, name);
  stage.digest = digest();
  stage.leaves = std::move(leaves);
  return stage;
}

Compiled Site::MakeTable(DatasetType type, const Stage::Indexer& index) {
  return MakeDataset(
      std::move(type),
      [index](const Dataset& self, Context context) { return Scan(index(self, context)); }, index);
}

Compiled Site::MakeDataset(DatasetType type, Stage::Opener open, Stage::Indexer index) {
  const bool inherits_batches = !type.batch_sizes;
  type.is_indexable = index != nullptr;
  const std::vector<std::string> own_line = std::exchange(type.plan, {});
  const auto take_in = [&](const Spec& spec, const char* indent) {
    if (spec.kind != Kind::kDataset) return;
    type.is_shuffled |= spec.dataset->is_shuffled;
    type.may_stall |= spec.dataset->may_stall;
    if (inherits_batches && (!type.batch_sizes || type.batch_sizes->empty()))
      type.batch_sizes = spec.dataset->batch_sizes;
    type.depth = std::max(type.depth, spec.dataset->depth);
    for (const std::string& line : spec.dataset->plan) {
      if (type.plan.size() < kMaxPlanLines) type.plan.push_back(indent + line);
    }
  };
  type.depth = 0;
  for (size_t input = 0; input < arity(); ++input) take_in(spec(input), input == 0 ? "" : "  ");
  // A fused stage stands in place of the one before it.
  if (!own_line.empty() && !type.plan.empty()) type.plan.pop_back();
  for (const auto& function : functions_) {
    if (!function) Refuse("it has a function too many");
    for (const Spec& result : function->result_specs) {
      if (inherits_batches && result.dataset)
        type.batch_sizes.reset();  // Its elements are the inner dataset's.
      take_in(result, "  ");
    }
  }
  Specs operands;
  for (size_t input = 0; input < arity(); ++input) operands.push_back(spec(input));
  for (const Graph& graph : node_.functions) {
    for (const uint32_t number : graph.captures) operands.push_back(values_[number].spec);
  }
  // Even a captured dataset that is never read is destroyed on the stack.
  for (const Spec& held : operands)
    type.depth = std::max(type.depth, held.dataset ? held.dataset->depth : 0);
  if (++type.depth > kMaxDepth) Refuse("stages are nested over the limit of {}", kMaxDepth);

  Stage& stage = NewStage(own_line.empty() ? op() : own_line[0], type.leaves);
  stage.functions = functions_;
  stage.open = std::move(open);
  stage.index = std::move(index);
  stage.operands = std::move(operands);

  std::string line = stage.name + ":";
  for (const Spec& leaf : type.leaves) line += (line.back() == ':' ? " " : ", ") + leaf.Describe();
  type.plan.push_back(line.substr(0, 300));

  const auto make = [&stage](const Inputs& in, Leaf* out) {
    Element given;
    for (size_t i = 0; i < in.size(); ++i) given.push_back(in.leaf(i));
    out->dataset = std::make_shared<Dataset>(stage, std::move(given));
  };
  return {{SpecOf(std::move(type))}, make};
}

}  // namespace warmstore::pipeline
