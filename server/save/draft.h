// What one Save stream brings.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/remap/vocabulary_input.h"
#include "storage/store.h"
#include "tensor/memory_budget.h"

namespace warmstore {

// Names a slice among those of all ranks.
struct SliceKey {
  bool operator==(const SliceKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const SliceKey& key) {
    return Hash::combine(std::move(hash), key.kind, key.tensor, key.box.start, key.box.size);
  }

  v1::TensorKind kind;
  std::string tensor;
  Box box;
};

// As a declared tensor's first length, means as far as its slices reach.
inline constexpr int64_t kOpenLength = -1;

inline bool HasOpenLength(const v1::TensorInfo& info) {
  return !info.shape().empty() && info.shape(0) == kOpenLength;
}

template <typename Slices>
int64_t RowsReached(const Slices& slices) {
  int64_t rows = 0;
  for (const auto& slice : slices) {
    const v1::Box& box = slice.box();
    if (box.start().empty() || box.size().empty()) continue;
    rows = std::max(rows, std::clamp<int64_t>(box.start(0), 0, kMaxElements) +
                              std::clamp<int64_t>(box.size(0), 0, kMaxElements));
  }
  return rows;
}

struct RowUpdate {
  v1::TensorInfo rows;
  Buffer ids;
  stored::Patch patch;  // Empty if there are no bytes to change.
};

struct NewVocabulary {
  v1::VocabularyDeclaration declaration;
  VocabularyInput input;
  Vocabulary tokens;
};

// Its bytes go with it, unless a committed version has come to use them.
class Draft {
 public:
  // For one of several ranks, `is_first` says whether no other has sent a slice
  // yet. A later copy is not stored, but every slice gets a checksum to compare.
  using IsFirst = std::function<bool(const SliceKey&)>;

  explicit Draft(Store& store, IsFirst is_first = nullptr)
      : upload(store.NewUpload()), store_(store), is_first_(std::move(is_first)) {}

  absl::Status Take(const v1::SaveRequest& request, std::span<const Bytes> payload);

  // Checks that the stream is complete, and decodes its vocabularies and structure.
  absl::Status Close();

  std::unique_ptr<Upload> upload;
  Metadata metadata;
  std::vector<stored::Tensor> tensors;
  std::deque<std::pair<SliceKey, uint64_t>> checksums;
  std::deque<RowUpdate> row_updates;
  std::deque<NewVocabulary> vocabularies;
  std::vector<v1::Value> structures;

 private:
  class Hasher;

  absl::Status Declare(const v1::TensorDeclaration& declaration);
  absl::Status DeclareRowUpdate(const v1::TensorDeclaration& declaration);
  absl::Status DeclareStructure(const v1::TensorDeclaration& declaration);

  Store& store_;
  IsFirst is_first_;
  std::shared_ptr<Hasher> hasher_;
  bool has_begun_ = false;
  bool is_copy_ = false;
  bool has_commit_ = false;
  size_t described_bytes_ = 0;
  MemoryCharge description_;
  std::deque<std::string> encoded_structures_;
};

}  // namespace warmstore
