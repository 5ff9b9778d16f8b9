// A warm start's report, in three forms.
#pragma once

#include <string>

#include "warmstore_warm_start.pb.h"
#include "wire/json.h"

namespace warmstore {

void PrintReport(const v1::WarmStartResponse& report);
Json ToJson(const v1::WarmStartResponse& report);

// One page that loads nothing and runs no script.
std::string ToHtml(const v1::WarmStartResponse& report, const std::string& title);

// A row for each tensor, after one of headings.
std::vector<std::vector<std::string>> TensorTable(const v1::WarmStartResponse& report);

}  // namespace warmstore
