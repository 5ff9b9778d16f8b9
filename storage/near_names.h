#pragma once

#include <span>
#include <string>
#include <string_view>

namespace warmstore {

// The end of a "not found" message: the names most like `wanted`, as in
// `; did you mean "a" or "b"?`. Empty if there are no names.
std::string SuggestNearNames(std::string_view wanted, std::span<const std::string> names);

}  // namespace warmstore
