// Checks a graph node by node, and turns it into a Function.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

// Counted as they are compiled, as a reducer's function is compiled more than once.
// A stage also counts for each leaf and each line of its plan, which it keeps copies of.
constexpr int64_t kMaxNodes = 1'000'000;
constexpr size_t kMaxLeaves = 2048;

// Counts the leaves of inner datasets too, which could otherwise double with each stage.
void CheckLimits(const Spec& spec, size_t& leaves) {
  if (spec.shape && spec.shape->size() > kMaxRank)
    Refuse("its rank is over the limit of {}", kMaxRank);
  if (spec.shape && std::ranges::any_of(*spec.shape, [](int64_t n) { return n < kUnknownLength; }))
    Refuse("a length in {} is negative or too large", spec.Describe());
  if (!spec.dataset) return;
  leaves += spec.dataset->leaves.size();
  if (leaves > kMaxLeaves) Refuse("its elements have over the limit of {} leaves", kMaxLeaves);
  for (const Spec& leaf : spec.dataset->leaves) CheckLimits(leaf, leaves);
}

Compiled CompileNode(Site& site) {
  static const auto& kOps = *new auto([] {
    absl::flat_hash_map<std::string, Compiled (*)(Site&)> ops;
    for (const auto list :
         {ArithmeticOps, ConstantOps, ReductionOps, ShapeOps, SparseOps, TextOps, BatchingOps,
          CombiningOps, FileOps, GroupingOps, MappingOps, OrderingOps, ShufflingOps, SourceOps}) {
      for (const Op& op : list()) ops[std::string(op.name)] = op.compile;
    }
    return ops;
  }());
  const auto op = kOps.find(site.op());
  if (op == kOps.end()) Fail(Unimplemented("this server has no such op"));
  Compiled compiled = op->second(site);
  for (Spec& output : compiled.outputs) {
    size_t leaves = 0;
    CheckLimits(output, leaves);
    if (output.dataset)
      site.compilation().work += static_cast<int64_t>(leaves + output.dataset->plan.size());
    output.is_ragged_row = false;
  }
  return compiled;
}

}  // namespace

class Compiler {
 public:
  Compiler(Compilation& compilation, std::vector<Operand> known)
      : compilation_(compilation), values_(std::move(known)) {}

  std::shared_ptr<const Function> Compile(const Graph& graph) && {
    for (const Node& node : graph.nodes) {
      if (++compilation_.work > kMaxNodes)
        Refuse("the pipeline has over the limit of {} ops", kMaxNodes);
      InContext([&] { return NameOf(node); }, [&] { Add(node); });
    }
    for (const uint32_t result : graph.results) {
      if (result >= values_.size()) Refuse("there is no value {} to return", result);
      function_->result_specs.push_back(values_[result].spec);
      function_->digest = Digest(function_->digest, values_[result].digest);
    }
    function_->results = graph.results;
    function_->num_captures = graph.captures.size();
    // Adopted literals are numbered after all the values that the client knows of.
    function_->num_values = values_.size();
    for (auto& [step, input, constant] : adopted_) {
      function_->steps[step].inputs[input] = function_->num_values;
      function_->constants.emplace_back(function_->num_values++, std::move(constant));
    }
    return function_;
  }

 private:
  struct Adopted {
    size_t step;
    size_t input;
    Array constant;
  };

  std::string NameOf(const Node& node) const {
    const bool is_stage = !node.inputs.empty() && node.inputs[0] < values_.size() &&
                          values_[node.inputs[0]].spec.kind == Kind::kDataset;
    return is_stage ? fmt::format("stage {} ({})", compilation_.stages.size() + 1, Escaped(node.op))
                    : Escaped(node.op);
  }

  void Add(const Node& node) {
    Site site(compilation_, node, values_);
    Compiled compiled = CompileNode(site);
    const auto first_output = static_cast<uint32_t>(values_.size());
    if (compiled.constant) {
      function_->constants.emplace_back(first_output, *compiled.constant->constant);
      compiled.constant->digest = site.digest();
      values_.push_back(*std::move(compiled.constant));
      return;
    }
    std::vector<uint32_t> inputs = node.inputs;
    for (size_t i = 0; i < node.functions.size(); ++i) {
      if (!site.functions_[i]) Refuse("it has a function too many");
      inputs.insert(inputs.end(), node.functions[i].captures.begin(),
                    node.functions[i].captures.end());
    }
    for (const auto& [input, operand] : site.adopted_)
      adopted_.push_back({function_->steps.size(), input, *operand.constant});
    const auto count = static_cast<uint32_t>(compiled.outputs.size());
    function_->steps.push_back(
        {node.op, std::move(compiled.kernel), std::move(inputs), first_output, count});
    function_->num_outputs += count;
    for (Spec& output : compiled.outputs) {
      values_.push_back({.spec = std::move(output),
                         .digest = Digest(site.digest(), values_.size() - first_output),
                         .lengths = compiled.lengths});
    }
  }

  Compilation& compilation_;
  std::vector<Operand> values_;
  std::vector<Adopted> adopted_;
  std::shared_ptr<Function> function_ = std::make_shared<Function>();
};

std::shared_ptr<const Function> Compile(Compilation& compilation, const Graph& graph,
                                        std::vector<Operand> arguments_and_captures) {
  return Compiler(compilation, std::move(arguments_and_captures)).Compile(graph);
}

}  // namespace warmstore::pipeline
