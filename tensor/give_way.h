#pragma once

namespace warmstore {

// With UNAVAILABLE, tells a client to make the same call again. See memory_budget.h.
inline constexpr const char* kMustGiveWay =
    "the server needs this call's memory for an older one; try again";

}  // namespace warmstore
