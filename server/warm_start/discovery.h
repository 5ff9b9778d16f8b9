// Finds the tensors that each vocabulary indexes. It never guesses: where shapes
// and names leave a doubt, it fails and names the candidates.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/warm_start/model_tensors.h"
#include "server/warm_start/row_plan.h"

namespace warmstore {

// A vocabulary of the model, whether or not it changes.
struct Indexer {
  std::string name;
  TableLayout layout;
  const v1::Remap* remap;  // Null if it stays as it is.
  std::vector<v1::TensorAxis> remembered;
  bool is_in_config = false;  // A Hugging Face config gives its height.
};

struct IndexedAxis {
  const ModelTensor* tensor;
  int axis;
  const Indexer* vocabulary;
  const ModelTensor* owner = nullptr;  // Of a slot, where it is known.
};

struct Discovery {
  std::vector<IndexedAxis> moving;  // Weights before slots.
  std::vector<std::string> notes;
};

// The results point into both arguments.
absl::StatusOr<Discovery> Discover(std::span<const ModelTensor> model,
                                   std::span<const Indexer> vocabularies);

// Whether the caller's patterns, or failing those its name, make `tensor` a table
// of the vocabulary.
bool IsMeant(const ModelTensor& tensor, const v1::Remap& remap);

// Whether a weight scores tokens rather than looks them up. `others` are the
// other weights that its vocabulary indexes.
bool IsHead(const IndexedAxis& weight, std::span<const IndexedAxis> others);

}  // namespace warmstore
