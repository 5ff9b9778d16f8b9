#pragma once

#include <span>

#include "server/save/draft.h"

namespace warmstore {

// Makes one manifest of the closed drafts of all ranks, in order, and of what they
// inherit from `base`, which may be null. Whatever else must be written goes to
// `upload`, which is left to finish.
absl::StatusOr<stored::Manifest> Assemble(std::span<Draft* const> drafts, bool are_ranks,
                                          VersionReader* base, Upload& upload);

}  // namespace warmstore
