// Copies the part of a data file that is still used.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "storage/catalog.h"

namespace warmstore {

// How much of a file must be unused for a copy in the background, and for one on request.
inline constexpr double kOftenDeadFraction = 0.5;
inline constexpr double kLeastDeadFraction = 1.0 / 32;

// What the versions in `catalog` use, or nothing if less than `dead_fraction` is unused.
absl::StatusOr<Extents> FindExtentsToKeep(const DataFile& file, CatalogView& catalog,
                                          double dead_fraction);

// Writes a data file with this id, in which the kept segments have the offsets that they had.
absl::Status CopyExtents(const DataFile& old_file, const Extents& kept, const std::string& file_id,
                         File& new_file, absl::FunctionRef<absl::Status()> proceed);

}  // namespace warmstore
