// What the names of a model's tensors say about them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tensor/box.h"
#include "tensor/dtype.h"
#include "warmstore_tensor.pb.h"

namespace warmstore {

// Where a TensorFlow object checkpoint keeps its variables' own names.
inline constexpr const char* kObjectGraph = "_CHECKPOINTABLE_OBJECT_GRAPH";

enum class Slot : uint8_t {
  kNone,  // A weight.
  kFirstMoment,
  kSecondMoment,  // Or any other accumulator.
  kAverage,       // A moving average or another copy of the weight.
  kUnknown,
};

// What a weight is called like.
enum class Naming : uint8_t { kOther, kEmbedding, kHead, kBias, kScale, kNotOfTokens };

// An array and those tied to it.
struct ModelTensor {
  // Takes a name or a shell pattern.
  bool Matches(const std::string& pattern) const;
  // For messages, as in `"emb" [10, 4]`.
  std::string Describe() const;

  std::string name;
  std::vector<std::string> aliases;
  DType dtype;
  Shape shape;
  // The variable's own name where the checkpoint has one, and else the array's.
  std::string label;
  Naming naming = Naming::kOther;
  bool has_head_alias = false;
  Slot slot = Slot::kNone;
};

// `object_graph` is the contents of kObjectGraph, or empty.
std::vector<ModelTensor> DescribeModel(std::span<const v1::TensorInfo> arrays,
                                       std::string_view object_graph);

// Those of `weights` that `slot` may belong to, by their names and shapes.
std::vector<const ModelTensor*> PossibleOwners(const ModelTensor& slot,
                                               std::span<const ModelTensor* const> weights);

// Whether it is named as any layer might be, such as "fc.weight", and not after a feature.
bool HasLayerName(const ModelTensor& tensor);

// Whether the two are parts of one layer, as a kernel and its bias are.
bool AreSiblings(const ModelTensor& a, const ModelTensor& b);

// Without TensorFlow's "/.ATTRIBUTES/VARIABLE_VALUE".
std::string StemOf(const std::string& name);

}  // namespace warmstore
