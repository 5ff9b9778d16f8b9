// Saves iterators, or restores them, through one list of their fields.
// docs/format.md specifies the bytes, which users store.
#pragma once

#include <concepts>
#include <deque>
#include <limits>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "pipeline/function.h"

namespace warmstore::pipeline {

struct Compilation;

// Restoring starts from a newly opened iterator, and checks all that it reads.
class Archive {
 public:
  // Appends to `out`.
  Archive(Compilation& compilation, std::string& out);
  // Reads `saved`.
  Archive(Compilation& compilation, Run& run, std::string_view saved);

  bool restores() const { return out_ == nullptr; }
  void Expect(bool condition) const;
  void ExpectEnd() const { Expect(in_.empty()); }

  // Those of the elements of the stage at hand, and of its first input.
  const Specs& leaves() const { return stage_->leaves; }
  const Specs& input_leaves() const { return stage_->operands[0].dataset->leaves; }

  template <std::integral T>
  void Number(T& value, uint64_t most = std::numeric_limits<T>::max()) {
    value = static_cast<T>(Varint(static_cast<uint64_t>(value), most));
  }
  void Key(int64_t& key) { Number(key, UINT64_MAX); }

  void One(Element& element, const Specs& specs);
  template <typename Elements>
  void Many(Elements& elements, const Specs& specs, Holding* holding = nullptr) {
    const size_t count = Varint(elements.size(), UINT64_MAX);
    for (size_t i = 0; i < count; ++i) {
      if (restores()) elements.emplace_back();
      One(elements[i], specs);
      if (restores() && holding != nullptr) holding->Add(elements[i]);
    }
  }

  // An iterator that the stage has opened again by itself.
  void Input(Iterator& iterator);
  // One over a dataset that a function made, whose elements are the stage's.
  void Inner(Iterator& iterator);

 private:
  uint64_t Varint(uint64_t value, uint64_t most);
  void KeepArray(Array& array, DType dtype);
  void KeepLeaf(Leaf& leaf, const Spec& spec);
  void KeepDataset(std::shared_ptr<const Dataset>& dataset, const Specs& leaves);

  Compilation& compilation_;
  Run* run_ = nullptr;
  std::string* out_ = nullptr;
  std::string_view in_;
  const Stage* stage_ = nullptr;
  int depth_ = 0;
  absl::flat_hash_map<const std::byte*, size_t> constants_;
};

}  // namespace warmstore::pipeline
