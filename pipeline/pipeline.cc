#include "pipeline/pipeline.h"

#include <algorithm>

#include "wire/proto_fields.h"

namespace warmstore::pipeline {
namespace {

std::string Serialize(const Spec& spec) {
  std::string out;
  AppendField(1, static_cast<int>(spec.kind), out);
  AppendField(2, static_cast<int>(spec.dtype), out);
  AppendField(3, spec.shape ? 0 : 1, out);
  if (spec.shape) AppendField(4, AsText(AsBytes(*spec.shape)), out);
  AppendField(5, spec.ragged_rank, out);
  if (spec.dataset) {
    for (const Spec& leaf : spec.dataset->leaves) AppendField(6, Serialize(leaf), out);
  }
  return out;
}

bool TurnsFusionOff(const Node& node) {
  const auto fuse = node.attributes.find("fuse");
  return node.op == "with_options" && fuse != node.attributes.end() &&
         fuse->second.ints == std::vector<int64_t>{0};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Pipeline>> Pipeline::Create(std::string_view graph,
                                                           const Options& options) {
  return Caught([&] {
    const Graph parsed = Graph::Parse(graph);
    std::unique_ptr<Pipeline> pipeline(new Pipeline);
    Compilation& compilation = pipeline->compilation_;
    compilation.environment = options.environment;
    compilation.constants = options.constants;
    compilation.constants_owner = options.constants_owner;
    compilation.seed = options.seed;
    compilation.fuses = std::ranges::none_of(parsed.nodes, TurnsFusionOff);
    pipeline->function_ = Compile(compilation, parsed, {});
    const Specs& results = pipeline->function_->result_specs;
    if (parsed.num_arguments + parsed.captures.size() > 0 || results.size() != 1 ||
        !results[0].dataset) {
      Refuse("a pipeline takes nothing and returns one dataset");
    }
    pipeline->run_.max_buffered_bytes = options.max_buffered_bytes;
    pipeline->run_.epoch = options.epoch;
    pipeline->run_.checks_files = options.checks_files;
    return pipeline;
  });
}

absl::Status Pipeline::Start(std::string_view state) {
  return Caught([&] {
           iterator_ = function_->Call({}, {})[0].dataset->Open({&run_, run_.epoch});
           if (state.empty()) return true;
           Archive archive(compilation_, run_, state);
           archive.Input(iterator_);
           archive.ExpectEnd();
           return true;
         })
      .status();
}

bool Pipeline::Save(std::string& out) {
  return Caught([&] {
           Archive(compilation_, out).Input(iterator_);
           return true;
         })
      .ok();
}

std::string Pipeline::Describe() const {
  std::string out;
  for (const Spec& leaf : type().leaves) AppendField(1, Serialize(leaf), out);
  AppendTag(2, WireType::kFixed64, out);
  AppendLittleEndian(type().cardinality, out);
  AppendField(3, type().is_shuffled ? 1 : 0, out);
  std::string plan;
  for (const std::string& line : type().plan) plan += line + "\n";
  AppendField(4, plan, out);
  return out;
}

absl::StatusOr<bool> Pipeline::Next(Element& out) {
  absl::StatusOr<bool> has_next = Caught([&] { return iterator_.Next(out); });
  if (!has_next.ok()) iterator_ = {};
  return has_next;
}

}  // namespace warmstore::pipeline
