#pragma once

#include "server/save/contents.h"

namespace warmstore {

// Adds to `contents` all of `base` that it does not replace, with its row updates
// applied. Returns FAILED_PRECONDITION if a vocabulary changes under a tensor that
// it indexes. Folded tensors are written to `upload`.
absl::Status Inherit(VersionReader& base, Upload& upload, Contents& contents);

}  // namespace warmstore
