// One function for each parser of ours. Any input may be refused, but none may crash or hang it.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace warmstore::fuzz {

void Frames(std::string_view input);
void Safetensors(std::string_view input);
void TfBundle(std::string_view input);
void Vocabularies(std::string_view input);
void Records(std::string_view input);
void Pipelines(std::string_view input);
void States(std::string_view input);

// Each has its inputs in the folder of its name.
inline const std::map<std::string, void (*)(std::string_view)> kTargets = {
    {"frames", Frames},      {"safetensors", Safetensors},
    {"tf_bundle", TfBundle}, {"vocabularies", Vocabularies},
    {"records", Records},    {"pipelines", Pipelines},
    {"states", States}};

// An input of several parts has this between them.
inline constexpr std::string_view kSeparator = "<|>";

inline std::string_view TakePart(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find(kSeparator));
  input.remove_prefix(std::min(input.size(), part.size() + kSeparator.size()));
  return part;
}

}  // namespace warmstore::fuzz
