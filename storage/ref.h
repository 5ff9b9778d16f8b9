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

  // Versions that are set aside lie in bundles named "NAME~SUFFIX".
  bool is_set_aside() const { return name.find('~') != std::string::npos; }
  std::string home() const { return name.substr(0, name.find('~')); }

  std::string name;
  std::optional<int64_t> step;
};

}  // namespace warmstore
