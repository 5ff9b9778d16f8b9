// What an op is written against. An op is a function that checks one node's inputs,
// and returns its outputs' specs with the kernel that computes them.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string_view>

#include "pipeline/archive.h"
#include "pipeline/digest.h"
#include "pipeline/environment.h"
#include "pipeline/function.h"
#include "pipeline/graph.h"
#include "pipeline/values/numbers.h"

namespace warmstore::pipeline {

// Iterators call one another on the stack.
inline constexpr int kMaxDepth = 256;

// What the whole of one pipeline is compiled with. It outlives the result.
struct Compilation {
  Environment* environment;  // Null where a pipeline is only described.
  Bytes constants;
  std::shared_ptr<const void> constants_owner;
  bool fuses = true;
  uint64_t seed = 0;  // For the ops that are given none.

  std::deque<Stage> stages;
  std::vector<Dependency> sources;  // The files, tensors and vocabularies that it reads.
  std::vector<Array> large_constants;
  int64_t work = 0;
};

// A value, as far as it is known while compiling.
struct Operand {
  Spec spec;
  std::optional<Array> constant;
  // Of a plain Python number, which takes the dtype of what it is combined with.
  std::optional<Array> literal;
  uint64_t digest = 0;  // Of all that it is computed from.
  // Of a scalar or vector of lengths, those that are known.
  PartialShape lengths;
};

struct Compiled {
  // For an op with one dense output.
  template <typename Compute>
  static Compiled Of(Spec spec, Compute compute) {
    return {{std::move(spec)},
            [compute = std::move(compute)](const Inputs& in, Leaf* out) { *out = compute(in); }};
  }

  Specs outputs;
  Kernel kernel;
  std::optional<Operand> constant;  // In place of both.
  PartialShape lengths;             // Those of its only output.
};

class Site {
 public:
  Site(Compilation& compilation, const Node& node, std::span<const Operand> values);

  const std::string& op() const { return node_.op; }
  Compilation& compilation() const { return compilation_; }
  // Fails without one. `what` says what is needed of it.
  Environment& environment(const char* what) const;

  size_t arity() const { return inputs_.size(); }
  const Spec& spec(size_t input) const { return operand(input).spec; }
  const std::optional<Array>& constant(size_t input) const { return operand(input).constant; }
  // Each of these fails unless the input is of that kind.
  const Spec& Dense(size_t input) const;
  const Spec& OfDType(size_t input, DType dtype) const;
  const DatasetType& Input(size_t input) const;
  // An integer scalar, and its value if that is known.
  std::optional<int64_t> Count(size_t input) const;
  const Spec& Integers(size_t input) const;
  // A constant scalar, in `dtype`. `what` is its name.
  Array Scalar(size_t input, DType dtype, std::string_view what) const;
  // What is known of the values of a scalar or a short vector, taken as lengths.
  PartialShape Lengths(size_t input) const;
  // Gives the dense inputs from `first` on one dtype, which literals adopt.
  DType Unify(size_t first);

  // An attribute that is left out is empty.
  const Attribute& attribute(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t otherwise = 0) const;
  std::string Text(std::string_view name) const;
  DType DTypeOf(std::string_view name) const;
  // The given one, or else one from the pipeline's.
  uint64_t Seed() const;

  // Compiles the node's function `index` for these arguments, and gives its results' specs.
  const Specs& CompileFunction(size_t index, const Specs& arguments);
  // The same for one that must return an integer scalar, or a dataset.
  void CompileCounter(size_t index, const Specs& arguments, const char* what);
  const DatasetType& CompileDatasetMaker(size_t index, const Specs& arguments);

  // For an op that makes a dataset. Fills in what `type` takes over from the inputs
  // and the functions' results: the plan, the depth, and whether it is shuffled.
  Compiled MakeDataset(DatasetType type, Stage::Opener open, Stage::Indexer index = nullptr);
  // For a source that can be read in any order.
  Compiled MakeTable(DatasetType type, const Stage::Indexer& index);
  Stage& NewStage(const std::string& name, Specs leaves) const;

  // Of the op, its attributes, its inputs and its functions.
  uint64_t digest() const;
  void AddToDigest(Bytes bytes) { digest_ = Digest(digest_, bytes); }
  void AddSource(std::string name, uint64_t stamp) const;

 private:
  friend class Compiler;

  const Operand& operand(size_t input) const;

  Compilation& compilation_;
  const Node& node_;
  std::span<const Operand> values_;
  std::vector<const Operand*> inputs_;
  std::map<size_t, Operand> adopted_;  // Literals in their new dtypes, by input.
  std::vector<std::shared_ptr<const Function>> functions_;
  uint64_t digest_ = 0;  // Without the functions.
};

struct Op {
  std::string_view name;
  Compiled (*compile)(Site&);
};

// Each file of expressions/ and stages/ lists its ops. compiler.cc lists these.
std::vector<Op> ArithmeticOps();
std::vector<Op> ConstantOps();
std::vector<Op> ReductionOps();
std::vector<Op> ShapeOps();
std::vector<Op> SparseOps();
std::vector<Op> TextOps();
std::vector<Op> BatchingOps();
std::vector<Op> CombiningOps();
std::vector<Op> FileOps();
std::vector<Op> GroupingOps();
std::vector<Op> MappingOps();
std::vector<Op> OrderingOps();
std::vector<Op> ShufflingOps();
std::vector<Op> SourceOps();

std::shared_ptr<const Function> Compile(Compilation& compilation, const Graph& graph,
                                        std::vector<Operand> arguments_and_captures);

}  // namespace warmstore::pipeline
