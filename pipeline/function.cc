#include "pipeline/function.h"

#include "pipeline/archive.h"

namespace warmstore::pipeline {
namespace {

// Counted for each iterator, so that stages that each open several others stay within the limit.
constexpr size_t kIteratorBytes = 1024;

struct Scanning {
  bool Next(Element& out) {
    if (next == table.size) return false;
    out = table.at(next++);
    return true;
  }
  void Keep(Archive& archive) { archive.Number(next, table.size); }

  Table table;
  int64_t next = 0;
};

}  // namespace

Element Function::Call(std::span<const Leaf> arguments, std::span<const Leaf> captures) const {
  absl::InlinedVector<const Leaf*, 16> values(num_values);
  absl::InlinedVector<Leaf, 4> outputs(num_outputs);
  size_t number = 0;
  for (const Leaf& argument : arguments) values[number++] = &argument;
  for (const Leaf& capture : captures) values[number++] = &capture;
  for (const auto& [place, constant] : constants) values[place] = &constant;

  Leaf* next = outputs.data();
  for (const Step& step : steps) {
    InContext([&] { return step.op; }, [&] { step.kernel({values.data(), step.inputs}, next); });
    for (uint32_t i = 0; i < step.num_outputs; ++i) values[step.first_output + i] = next++;
  }
  Element returned;
  for (const uint32_t result : results) returned.push_back(*values[result]);
  return returned;
}

Dataset::Dataset(Stage& own_stage, Element operands)
    : stage(own_stage), inputs(std::move(operands)) {
  functions.resize(stage.functions.size());
  for (size_t i = functions.size(); i-- > 0;) {
    const auto first = inputs.end() - stage.functions[i]->num_captures;
    functions[i] = {stage.functions[i], {first, inputs.end()}};
    inputs.erase(first, inputs.end());
  }
}

Iterator Dataset::Open(Context context) const {
  return stage.Blamed([&] {
    Iterator iterator = stage.open
                            ? stage.open(*this, context)
                            : Scan({std::ssize(listed), [this](int64_t i) { return listed[i]; }});
    // A stage that passes its input's iterator on keeps the input, and so is enough to keep.
    iterator.state_->dataset = shared_from_this();
    iterator.state_->context = context;
    iterator.state_->own_memory.emplace(context, Holding::kUnsaved).Add(kIteratorBytes);
    return iterator;
  });
}

Table Dataset::IndexInput(size_t index, Context context) const {
  const Dataset& input = *inputs[index].dataset;
  if (!input.stage.index) Refuse("{} can only be read in order", input.stage.name);
  return input.stage.Blamed([&] { return input.stage.index(input, context); });
}

int64_t Dataset::Count(size_t index, const char* what, int64_t least) const {
  const int64_t count = ToInt(inputs[index].values);
  if (count < least) Refuse("{} is {}, but must be at least {}", what, count, least);
  return count;
}

Leaf DatasetOf(std::vector<Element> elements, Stage& stage, Context context) {
  const auto dataset = std::make_shared<Dataset>(stage, Element());
  dataset->listed = std::move(elements);
  Holding& holding = dataset->listed_memory.emplace(context);
  for (const Element& element : dataset->listed) holding.Add(element);
  Leaf leaf;
  leaf.dataset = dataset;
  return leaf;
}

Iterator Scan(Table table) { return Scanning{std::move(table)}; }

}  // namespace warmstore::pipeline
