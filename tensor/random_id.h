// 128-bit ids, which name versions and data files.
#pragma once

#include <string>
#include <string_view>

namespace warmstore {

inline constexpr size_t kIdBytes = 16;

// kIdBytes from the operating system's secure generator.
std::string RandomId();

std::string Hex(std::string_view bytes);

}  // namespace warmstore
