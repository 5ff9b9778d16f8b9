#pragma once

#include <istream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace warmstore {

struct Setting {
  std::vector<std::string> tables;
  std::string name;
  std::string value;  // As it would be given to a flag.
};

// Parses TOML. CLI11's own reader would cut a string at "#", and take an empty one for true.
absl::StatusOr<std::vector<Setting>> ReadSettings(std::istream& input);

}  // namespace warmstore
