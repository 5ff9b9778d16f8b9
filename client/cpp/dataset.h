#pragma once

#include "client/cpp/expression.h"

namespace warmstore::data {

// A pipeline, which Client::Iterate runs. An element is a flat list of leaves.
// Stage and Then reach the stages that have no method here.
class Dataset {
 public:
  // For an inner dataset, such as a leaf of a window.
  explicit Dataset(Value value) : value_(std::move(value)) {}
  operator const Value&() const { return value_; }
  const Values& leaves() const { return value_.leaves; }

  // Its elements have leaves of the kinds of `leaves`.
  static Dataset Stage(std::string op, Values leaves, Values inputs,
                       const Attributes& attributes = {}, std::vector<Function> functions = {}) {
    Value value = Apply(std::move(op), std::move(inputs), attributes, 1, std::move(functions))[0];
    value.leaves = std::move(leaves);
    return Dataset(std::move(value));
  }
  // Takes this dataset first, and keeps its kinds of leaves.
  Dataset Then(std::string op, Values inputs = {}, const Attributes& attributes = {},
               std::vector<Function> functions = {}) const {
    inputs.insert(inputs.begin(), value_);
    return Stage(std::move(op), leaves(), std::move(inputs), attributes, std::move(functions));
  }
  Function Trace(const Callback& callback) const { return Function::Trace(leaves(), callback); }

  static Dataset Range(const Value& start, const Value& stop, const Value& step = 1) {
    return Stage("range", {start}, {start, stop, step},
                 {{"dtype", static_cast<int64_t>(DType::kInt64)}});
  }
  static Dataset FromTensors(const Values& leaves) { return Stage("from_list", leaves, leaves); }
  static Dataset FromTensorSlices(const Values& leaves) {
    return Stage("from_tensor_slices", leaves, leaves);
  }
  static Dataset TextLines(const Value& patterns) {
    return Stage("text_lines", {patterns}, {patterns});
  }
  static Dataset TfRecord(const Value& patterns) {
    return Stage("tfrecord", {patterns}, {patterns});
  }

  Dataset Map(const Callback& callback) const {
    const Function function = Trace(callback);
    return Stage("map", function.results, {value_}, {}, {function});
  }
  Dataset Filter(const Callback& predicate) const {
    return Then("filter", {}, {}, {Trace(predicate)});
  }
  Dataset Interleave(const std::function<Dataset(const Values&)>& callback, int64_t cycle_length,
                     int64_t block_length = 1) const {
    const Function function =
        Trace([&](const Values& element) { return Values{callback(element).value_}; });
    return Stage("interleave", function.results[0].leaves, {value_},
                 {{"cycle_length", cycle_length}, {"block_length", block_length}}, {function});
  }
  Dataset FlatMap(const std::function<Dataset(const Values&)>& callback) const {
    return Interleave(callback, 1);
  }

  Dataset Batch(const Value& size) const { return Then("batch", {size}); }
  Dataset PaddedBatch(const Value& size) const { return Then("padded_batch", {size}); }
  Dataset BucketBySequenceLength(const Callback& length, std::vector<int64_t> boundaries,
                                 std::vector<int64_t> batch_sizes) const {
    return Then("bucket_by_sequence_length", {},
                {{"bucket_boundaries", std::move(boundaries)},
                 {"bucket_batch_sizes", std::move(batch_sizes)}},
                {Trace(length)});
  }
  Dataset Shuffle(const Value& buffer_size, int64_t seed) const {
    return Then("shuffle", {buffer_size}, {{"seed", seed}});
  }
  Dataset GlobalShuffle(int64_t seed) const { return Then("global_shuffle", {}, {{"seed", seed}}); }
  Dataset Repeat(const Value& count = -1) const { return Then("repeat", {count}); }
  Dataset Take(const Value& count) const { return Then("take", {count}); }
  Dataset Skip(const Value& count) const { return Then("skip", {count}); }

 private:
  Value value_;
};

}  // namespace warmstore::data
