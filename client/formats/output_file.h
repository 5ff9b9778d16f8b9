#pragma once

#include <filesystem>

#include "tensor/tensor_source.h"

namespace warmstore {

// Creates `path`, fills it from `source` through a small buffer, and syncs it. Errors
// call it `shown_as`. The caller removes it after a failure.
absl::Status WriteNewFile(const std::filesystem::path& path, const std::filesystem::path& shown_as,
                          const ByteSource& source);

}  // namespace warmstore
