#include "client/cpp/expression.h"

#include <algorithm>
#include <set>

namespace warmstore::data {

struct Node {
  v1::Node message;  // Without its inputs and functions.
  Values inputs;
  std::vector<Function> functions;
  uint32_t num_outputs = 1;
  std::string contents;  // Of a large constant.
  // The arguments that it depends on. It is computed outside every function that it can be.
  std::set<const Node*> free;
};

namespace {

constexpr size_t kAlignment = 16;
constexpr size_t kLargestInlineBytes = 1024;

void Set(int64_t number, v1::Attribute& out) { out.add_ints(number); }
void Set(double number, v1::Attribute& out) { out.add_reals(number); }
void Set(const std::string& text, v1::Attribute& out) { out.add_texts(text); }
template <typename T>
void Set(const std::vector<T>& items, v1::Attribute& out) {
  for (const T& item : items) Set(item, out);
}

std::shared_ptr<Node> MakeNode(std::string op, const Attributes& attributes) {
  auto node = std::make_shared<Node>();
  node->message.set_op(std::move(op));
  for (const auto& [name, value] : attributes) {
    std::visit([&out = (*node->message.mutable_attributes())[name]](
                   const auto& given) { Set(given, out); },
               value);
  }
  return node;
}

using Output = std::pair<const Node*, uint32_t>;

// Writes one function.
class Scope {
 public:
  Scope(const Node* arguments, v1::Function& out, std::string& payload)
      : arguments_(arguments), out_(out), payload_(payload) {}

  // Returns what it captures.
  Values Write(const Values& results) && {
    for (const Value& result : results) Visit(result);
    if (arguments_ != nullptr) Number(arguments_);
    out_.set_num_arguments(numbers_.size());
    for (const Value& capture : captures_)
      numbers_.emplace(Output(capture.node.get(), capture.index), numbers_.size());
    for (const Written& written : nodes_) Number(written.node);
    for (const Written& written : nodes_) {
      AddNumbers(written.node->inputs, *written.message->mutable_inputs());
      for (int i = 0; i < std::ssize(written.captures); ++i)
        AddNumbers(written.captures[i], *written.message->mutable_functions(i)->mutable_captures());
    }
    AddNumbers(results, *out_.mutable_results());
    return std::move(captures_);
  }

 private:
  struct Written {
    const Node* node;
    v1::Node* message;
    std::vector<Values> captures;
  };

  void Visit(const Value& value) {
    const Node& node = *value.node;
    const bool is_captured = arguments_ != nullptr && !node.free.contains(arguments_);
    if (&node == arguments_ || !visited_.emplace(&node, is_captured ? value.index : 0).second)
      return;
    if (is_captured) return captures_.push_back(value);
    v1::Node message = node.message;
    std::vector<Values> captures;
    for (const Value& input : node.inputs) Visit(input);
    for (const Function& inner : node.functions) {
      captures.push_back(
          Scope(inner.arguments.get(), *message.add_functions(), payload_).Write(inner.results));
      for (const Value& capture : captures.back()) Visit(capture);
    }
    if (!node.contents.empty()) {
      (*message.mutable_attributes())["offset"].add_ints(std::ssize(payload_));
      (*message.mutable_attributes())["size"].add_ints(std::ssize(node.contents));
      payload_.append(node.contents).append(-node.contents.size() % kAlignment, 0);
    }
    nodes_.push_back({&node, &(*out_.add_nodes() = std::move(message)), std::move(captures)});
  }

  void Number(const Node* node) {
    for (uint32_t i = 0; i < node->num_outputs; ++i)
      numbers_.emplace(Output(node, i), numbers_.size());
  }

  void AddNumbers(const Values& values, google::protobuf::RepeatedField<uint32_t>& out) const {
    for (const Value& value : values) out.Add(numbers_.at({value.node.get(), value.index}));
  }

  const Node* arguments_;  // Null for the outermost.
  v1::Function& out_;
  std::string& payload_;
  std::set<Output> visited_;
  std::vector<Written> nodes_;
  Values captures_;
  std::map<Output, uint32_t> numbers_;
};

Value Text(const std::string& text) {
  std::string encoding;
  AppendLittleEndian(uint64_t{text.size()}, encoding);
  return Value::Constant(DType::kString, {}, AsBytes(encoding += text));
}

}  // namespace

Value::Value(double number) : Value(Apply("literal", {}, {{"value", std::vector{number}}})) {}
Value::Value(const std::string& text) : Value(Text(text)) {}
Value Value::Literal(int64_t number) { return Apply("literal", {}, {{"value", number}}); }

Value Value::Constant(DType dtype, const Shape& shape, Bytes encoding) {
  const auto node = MakeNode("constant", {{"dtype", static_cast<int64_t>(dtype)},
                                          {"shape", std::vector(shape.begin(), shape.end())}});
  (encoding.size() <= kLargestInlineBytes
       ? *(*node->message.mutable_attributes())["bytes"].add_texts()
       : node->contents) = AsText(encoding);
  return {node, 0};
}

Function Function::Trace(const Values& arguments, const Callback& callback) {
  const auto node = std::make_shared<Node>();
  node->num_outputs = arguments.size();
  node->free = {node.get()};
  Values stand_ins;
  for (const Value& argument : arguments)
    stand_ins.emplace_back(node, static_cast<uint32_t>(stand_ins.size())).leaves = argument.leaves;
  return {node, callback(stand_ins)};
}

Values Apply(std::string op, Values inputs, const Attributes& attributes, uint32_t num_outputs,
             std::vector<Function> functions) {
  const auto node = MakeNode(std::move(op), attributes);
  for (const Function& function : functions) {
    for (const Value& result : function.results)
      node->free.insert(result.node->free.begin(), result.node->free.end());
    node->free.erase(function.arguments.get());
  }
  for (const Value& input : inputs)
    node->free.insert(input.node->free.begin(), input.node->free.end());
  node->inputs = std::move(inputs);
  node->functions = std::move(functions);
  node->num_outputs = num_outputs;
  Values outputs;
  for (uint32_t i = 0; i < num_outputs; ++i) outputs.emplace_back(node, i);
  return outputs;
}

Values ParseExample(const Value& records, const std::vector<Feature>& features) {
  Attributes attributes;
  std::vector<std::string> names;
  for (const Feature& feature : features) {
    std::vector<int64_t> settings = {static_cast<int64_t>(feature.form),
                                     static_cast<int64_t>(feature.dtype),
                                     feature.allow_missing ? 1 : 0, 0};
    settings.insert(settings.end(), feature.shape.begin(), feature.shape.end());
    attributes[fmt::format("feature{}", names.size())] = std::move(settings);
    names.push_back(feature.name);
  }
  attributes["names"] = std::move(names);
  return Apply("parse_example", {records}, attributes, features.size());
}

absl::StatusOr<Request> RequestFor(const Value& dataset) {
  if (!dataset.node->free.empty())
    return InvalidArgument("a value of one function is used outside it");
  const auto memory = std::make_shared<std::pair<std::string, std::string>>();
  auto& [graph, payload] = *memory;
  v1::Function function;
  Scope(nullptr, function, payload).Write({dataset});
  graph = function.SerializeAsString();
  Request request;
  request.AddArray({v1::IterateRequest::kPipelineFieldNumber}, AsBytes(graph));
  request.AddPayload([memory](ByteSink& sink) { return sink.Append(AsBytes(memory->second)); });
  return request;
}

}  // namespace warmstore::data
