// Output for programs.
#pragma once

#include <nlohmann/json.hpp>

#include "warmstore_bundle.pb.h"

namespace warmstore {

using Json = nlohmann::ordered_json;

// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string ToText(const Json& json);
void PrintJson(const Json& json);

Json ToJson(const v1::Value& value);
Json ToJson(const v1::VersionInfo& version);
Json ToJson(const v1::TensorInfo& tensor);

// ISO 8601, in UTC.
std::string CommitTimeOf(const v1::VersionInfo& version);

}  // namespace warmstore
