#pragma once

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "storage/catalog.h"

namespace warmstore {

// Returns INVALID_ARGUMENT past the limit on a version's description.
absl::Status CheckManifestSize(size_t bytes);

// Gathers a new version's tensors, and checks that they make a whole.
class ManifestBuilder {
 public:
  absl::Status SetMetadata(const Metadata& metadata);

  // Returns INVALID_ARGUMENT, naming the tensor, if its name is taken, its
  // slices do not tile it, or it is an alias of nothing like it.
  absl::Status Add(stored::Tensor tensor);

  // Whether a tensor of that kind and name has been added.
  bool Has(const v1::TensorInfo& info) const {
    return positions_.contains(std::pair<int, std::string>(info.kind(), info.name()));
  }

  stored::Manifest Build() && { return std::move(manifest_); }

 private:
  absl::Status Complete(stored::Tensor& tensor) const;

  stored::Manifest manifest_;
  absl::flat_hash_map<std::pair<int, std::string>, int> positions_;
  size_t manifest_bytes_ = 0;
};

}  // namespace warmstore
