// Builds the functions of a pipeline. docs/pipeline-ops.md lists the ops.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "client/transport/request.h"
#include "warmstore_dataset.pb.h"

namespace warmstore::data {

struct Node;

// Stands for a tensor or a dataset that the server will compute.
struct Value {
  // Plain numbers are int32 or float32, unless they meet a tensor of another dtype.
  template <std::integral Integer>
  Value(Integer number) : Value(Literal(static_cast<int64_t>(number))) {}
  Value(double number);
  Value(const std::string& text);
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::shared_ptr<const Node> made_by, uint32_t output)
      : node(std::move(made_by)), index(output) {}

  // Copies the encoding.
  static Value Constant(DType dtype, const Shape& shape, Bytes encoding);
  static Value Literal(int64_t number);

  std::shared_ptr<const Node> node;
  uint32_t index;
  std::vector<Value> leaves;  // Of a dataset: one of the kind of each of its elements' leaves.
};

using Values = std::vector<Value>;

using Attribute = std::variant<int64_t, std::string, std::vector<int64_t>, std::vector<double>,
                               std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

// Takes an element's leaves, and gives those of its result.
using Callback = std::function<Values(const Values&)>;

struct Function {
  // Calls `callback` once, on stand-ins for arguments of these kinds.
  static Function Trace(const Values& arguments, const Callback& callback);

  std::shared_ptr<const Node> arguments;
  Values results;
};

// Any op, with any number of outputs.
Values Apply(std::string op, Values inputs, const Attributes& attributes, uint32_t num_outputs,
             std::vector<Function> functions = {});
inline Value Apply(std::string op, Values inputs, const Attributes& attributes = {}) {
  return Apply(std::move(op), std::move(inputs), attributes, 1)[0];
}

inline Value operator+(const Value& a, const Value& b) { return Apply("add", {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return Apply("subtract", {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return Apply("multiply", {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return Apply("divide", {a, b}); }
inline Value operator%(const Value& a, const Value& b) { return Apply("mod", {a, b}); }
inline Value operator<(const Value& a, const Value& b) { return Apply("less", {a, b}); }
inline Value operator>(const Value& a, const Value& b) { return Apply("less", {b, a}); }
inline Value operator<=(const Value& a, const Value& b) { return Apply("less_equal", {a, b}); }
inline Value operator>=(const Value& a, const Value& b) { return Apply("less_equal", {b, a}); }
inline Value operator&(const Value& a, const Value& b) { return Apply("and", {a, b}); }
inline Value operator|(const Value& a, const Value& b) { return Apply("or", {a, b}); }
inline Value operator!(const Value& a) { return Apply("not", {a}); }
inline Value Equal(const Value& a, const Value& b) { return Apply("equal", {a, b}); }
inline Value Where(const Value& condition, const Value& a, const Value& b) {
  return Apply("where", {condition, a, b});
}
inline Value Length(const Value& a) { return Apply("length", {a}); }
inline Value Cast(const Value& a, DType dtype) {
  return Apply("cast", {a}, {{"dtype", static_cast<int64_t>(dtype)}});
}

struct Feature {
  enum class Form : uint8_t { kFixed, kSequence, kSparse, kRagged };

  std::string name;
  DType dtype;
  Form form = Form::kFixed;
  Shape shape;
  bool allow_missing = false;
};

// One value for each feature, of one tf.train.Example or of a vector of them.
Values ParseExample(const Value& records, const std::vector<Feature>& features);

// The part of an IterateRequest that holds the pipeline. It owns its memory.
absl::StatusOr<Request> RequestFor(const Value& dataset);

}  // namespace warmstore::data
