// Compiled functions, and the datasets that they make.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "pipeline/iterator.h"

namespace warmstore::pipeline {

// The values that an op takes.
class Inputs {
 public:
  Inputs(const Leaf* const* values, std::span<const uint32_t> numbers)
      : values_(values), numbers_(numbers) {}

  size_t size() const { return numbers_.size(); }
  const Leaf& leaf(size_t index) const { return *values_[numbers_[index]]; }
  const Array& operator[](size_t index) const { return leaf(index).values; }

 private:
  const Leaf* const* values_;
  std::span<const uint32_t> numbers_;
};

// Fills in an op's outputs. Thread-safe.
using Kernel = std::function<void(const Inputs&, Leaf* outputs)>;

struct Function {
  struct Step {
    std::string op;
    Kernel kernel;
    std::vector<uint32_t> inputs;
    uint32_t first_output;
    uint32_t num_outputs;
  };

  Element Call(std::span<const Leaf> arguments, std::span<const Leaf> captures) const;

  std::vector<std::pair<uint32_t, Leaf>> constants;
  std::vector<Step> steps;
  std::vector<uint32_t> results;
  Specs result_specs;
  uint32_t num_values = 0;
  uint32_t num_outputs = 0;
  uint32_t num_captures = 0;
  uint64_t digest = 0;
};

struct Closure {
  Element operator()(std::span<const Leaf> arguments) const {
    return function->Call(arguments, captures);
  }

  std::shared_ptr<const Function> function;
  Element captures;
};

// A node that makes datasets: one, or within a function one for each call.
struct Stage {
  using Opener = std::function<Iterator(const Dataset&, Context)>;
  using Indexer = std::function<Table(const Dataset&, Context)>;

  // Puts its name before any failure of `work` that names no stage yet.
  template <typename Work>
  auto Blamed(const Work& work) const {
    try {
      return work();
    } catch (Failure& failure) {
      if (!std::exchange(failure.names_stage, true))
        failure.status = Annotate(failure.status, name);
      throw;
    }
  }

  std::string name;
  size_t number = 0;
  uint64_t digest = 0;
  Specs operands;  // Its inputs, and then its functions' captures.
  Specs leaves;    // Of its elements.
  std::vector<std::shared_ptr<const Function>> functions;
  Opener open;    // Unset if its datasets list their elements.
  Indexer index;  // Unset unless they can be read in any order.

  std::atomic<uint64_t> elements = 0;
  std::atomic<int64_t> nanoseconds = 0;
};

// A stage with its operands. Thread-safe.
class Dataset : public std::enable_shared_from_this<Dataset> {
 public:
  Dataset(Stage& own_stage, Element operands);

  Iterator Open(Context context) const;
  Iterator OpenInput(size_t index, Context context) const {
    return inputs[index].dataset->Open(context);
  }
  // It refers to the dataset, which must outlive it.
  Table IndexInput(size_t index, Context context) const;
  // Fails unless the input is at least `least`. `what` is its name.
  int64_t Count(size_t index, const char* what, int64_t least) const;

  Stage& stage;
  Element inputs;
  std::vector<Closure> functions;

  std::vector<Element> listed;
  std::optional<Holding> listed_memory;

  // For what one iterator leaves for the next.
  mutable std::mutex memo_mutex;
  mutable std::shared_ptr<const void> memo;
};

// A dataset of elements that are in memory, which count against the pipeline's limit.
Leaf DatasetOf(std::vector<Element> elements, Stage& stage, Context context);

// Yields a table's elements in order.
Iterator Scan(Table table);

}  // namespace warmstore::pipeline
