#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace warmstore {

// Names a version: "bert@1000", or "bert" for its highest step.
struct Ref {
  static absl::StatusOr<Ref> Parse(std::string_view text);

  // Returns INVALID_ARGUMENT for a bad name or a negative step.
  absl::Status Check() const;
  std::string ToString() const;

  std::string name;
  std::optional<int64_t> step;
};

}  // namespace warmstore
