// Output for programs.
#pragma once

#include "warmstore_bundle.pb.h"
#include "wire/json.h"

namespace warmstore {

void PrintJson(const Json& json);

Json ToJson(const v1::Value& value);
Json ToJson(const v1::VersionInfo& version);
Json ToJson(const v1::TensorInfo& tensor);

// For example "bert@0: 206 tensors, 420.0 MiB".
std::string Summary(const v1::VersionInfo& version);

// ISO 8601, in UTC.
std::string CommitTimeOf(const v1::VersionInfo& version);

}  // namespace warmstore
