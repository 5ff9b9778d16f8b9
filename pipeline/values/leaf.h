// The parts of an element, and what is known of them beforehand.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/values/array.h"

namespace warmstore::pipeline {

class Dataset;
struct DatasetType;

// Numbered as warmstore.v1.LeafKind.
enum class Kind : uint8_t { kDense, kSparse, kRagged, kDataset };

inline constexpr int64_t kUnknownLength = -1;
inline constexpr int64_t kInfinite = -1;
inline constexpr int64_t kUnknownCount = -2;

using PartialShape = std::optional<Shape>;  // Unset if even the rank is unknown.

struct Spec {
  bool operator==(const Spec& other) const;
  std::string Describe() const;

  // Fails unless it is known to have, or may have, at least one axis.
  int64_t FirstLength() const;
  Spec WithoutFirstAxis() const;
  Spec WithFirstAxis(int64_t length) const;

  DType dtype = DType::kBool;
  PartialShape shape;
  Kind kind = Kind::kDense;
  int ragged_rank = 0;
  std::shared_ptr<const DatasetType> dataset;
  // As in tf.data, such a dense leaf is batched raggedly again, until a function has had it.
  bool is_ragged_row = false;
};

using Specs = std::vector<Spec>;

struct DatasetType {
  Specs leaves;
  int64_t cardinality = kUnknownCount;
  bool is_shuffled = false;
  std::vector<std::string> plan;
  int depth = 0;  // Of the iterators within one another.
  bool is_indexable = false;
  // It filters an endless input, so its next element may never come. Nothing works ahead on it.
  bool may_stall = false;
  // How many rows its elements were batched to. Unless an op sets it, it is inherited.
  std::optional<std::vector<int64_t>> batch_sizes;
  std::string fusable_ops;  // If its last stage is maps and filters, as in "map+filter".
};

Spec SpecOf(const Array& array);
Spec SpecOf(DatasetType type);
bool IsKnown(const PartialShape& shape);

// The most that is known of something that is either. Fails if their kinds or dtypes differ.
Spec Relax(const Spec& a, const Spec& b);
Specs Relax(const Specs& a, const Specs& b);

struct Leaf {
  Leaf() = default;
  Leaf(Array dense) : values(std::move(dense)) {}  // Most leaves are just an array.
  Leaf(Array flat_values, std::vector<Array> index)
      : values(std::move(flat_values)),
        structure(std::make_shared<std::vector<Array>>(std::move(index))) {}

  const Array& indices() const { return (*structure)[0]; }
  const Array& dense_shape() const { return (*structure)[1]; }
  std::span<const Array> splits() const {
    return structure ? *structure : std::span<const Array>();
  }

  Array values;
  // Of a sparse leaf, its indices and dense shape. Of a ragged one, its row splits.
  std::shared_ptr<const std::vector<Array>> structure;
  std::shared_ptr<const Dataset> dataset;
};

// Both fail unless the parts go together. `inner` is dense or ragged.
Leaf MakeSparse(const Array& indices, const Array& values, const Array& dense_shape);
Leaf MakeRagged(const Leaf& inner, const Array& row_splits);

// The length of a leaf's first axis.
int64_t LengthOf(const Leaf& leaf, Kind kind);

using Element = absl::InlinedVector<Leaf, 2>;

// Roughly the memory that it takes.
size_t SizeOf(const Element& element);

}  // namespace warmstore::pipeline
