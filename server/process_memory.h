// The server's memory, as the system sees it.
#pragma once

#include <cstddef>

namespace warmstore {

// The machine's memory, or its container's limit if that is lower.
size_t AvailableBytes();
size_t ResidentBytes();

}  // namespace warmstore
