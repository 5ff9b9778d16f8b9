// Carries a closed draft from one replica to another.
#pragma once

#include "save/round_format.pb.h"
#include "server/save/draft.h"

namespace warmstore {

stored::Part ToPart(const Draft& draft);

// Each replica has stored one copy of a replicated slice. Only those that `is_first` passes stay.
absl::StatusOr<std::unique_ptr<Draft>> FromPart(stored::Part part, Store& store,
                                                const Draft::IsFirst& is_first);

}  // namespace warmstore
