#pragma once

#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "warmstore_warm_start.pb.h"

namespace warmstore {

// New names for a version's arrays.
class Renaming {
 public:
  // Returns an error if a rule fits nothing, or two arrays would share a name.
  static absl::StatusOr<Renaming> Plan(const v1::WarmStartRequest& request,
                                       std::span<const v1::TensorInfo> arrays);

  bool empty() const { return names_.empty(); }

  std::string operator()(const std::string& name) const {
    const auto renamed = names_.find(name);
    return renamed == names_.end() ? name : renamed->second;
  }

  // Moves each renamed array to where its new name leads in the saved structure.
  absl::Status ApplyTo(v1::Value& structure) const;

 private:
  absl::flat_hash_map<std::string, std::string> names_;
};

}  // namespace warmstore
