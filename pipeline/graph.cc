#include "pipeline/graph.h"

#include <array>

#include "pipeline/values/failure.h"
#include "tensor/bytes.h"
#include "wire/proto_fields.h"

namespace warmstore::pipeline {
namespace {

constexpr int kMaxFunctionDepth = 16;

template <typename Visit>
void ForEach(std::string_view message, const Visit& visit) {
  const absl::Status status = ForEachField(message, [&](const ProtoField& field) {
    visit(field);
    return absl::OkStatus();
  });
  if (!status.ok()) Refuse("the pipeline is not a valid Function");
}

// A repeated field may come packed or one value at a time.
template <typename T>
void AppendFixed(const ProtoField& field, std::vector<T>& values) {
  if (field.type != WireType::kDelimited) values.push_back(LoadUnaligned<T>(&field.value));
  for (size_t at = 0; at + sizeof(T) <= field.bytes.size(); at += sizeof(T)) {
    values.push_back(LoadUnaligned<T>(&field.bytes[at]));
  }
}

void AddAttribute(std::string_view entry, Node& node) {
  std::array<std::string_view, 3> parts;
  ForEach(entry, [&](const ProtoField& field) {
    parts[field.number < 3 ? field.number : 0] = field.bytes;
  });
  Attribute& attribute = node.attributes[std::string(parts[1])];
  ForEach(parts[2], [&](const ProtoField& field) {
    if (field.number == 1) AppendFixed(field, attribute.ints);
    if (field.number == 2) AppendFixed(field, attribute.reals);
    if (field.number == 3) attribute.texts.emplace_back(field.bytes);
  });
}

Node ParseNode(std::string_view message, int depth) {
  Node node;
  ForEach(message, [&](const ProtoField& field) {
    if (field.number == 1) node.op = field.bytes;
    if (field.number == 2) AppendFixed(field, node.inputs);
    if (field.number == 3) AddAttribute(field.bytes, node);
    if (field.number == 4) node.functions.push_back(Graph::Parse(field.bytes, depth + 1));
  });
  return node;
}

}  // namespace

Graph Graph::Parse(std::string_view message, int depth) {
  if (depth > kMaxFunctionDepth)
    Refuse("functions are nested over the limit of {} levels", kMaxFunctionDepth);
  Graph graph;
  ForEach(message, [&](const ProtoField& field) {
    if (field.number == 1) graph.num_arguments = field.value;
    if (field.number == 2) AppendFixed(field, graph.captures);
    if (field.number == 3) graph.nodes.push_back(ParseNode(field.bytes, depth));
    if (field.number == 4) AppendFixed(field, graph.results);
  });
  return graph;
}

}  // namespace warmstore::pipeline
