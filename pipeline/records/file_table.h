#pragma once

#include <string>
#include <vector>

#include "pipeline/records/record_format.h"

namespace warmstore::pipeline {

// The records of files that are not compressed, by their numbers. A file whose
// records vary in size is scanned once. `format_name` sets its offsets apart from
// those for another format.
Table IndexFiles(Environment& environment, const std::vector<std::string>& paths,
                 const Format& format, const std::string& format_name, Context context);

}  // namespace warmstore::pipeline
