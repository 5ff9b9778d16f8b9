// Views of raw bytes, and the casts between them and typed memory.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace warmstore {

static_assert(std::endian::native == std::endian::little,
              "Stored and sent numbers are little-endian and are used in place.");

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// The memory of any contiguous container.
template <typename Container>
Bytes AsBytes(const Container& items) {
  return std::as_bytes(std::span(std::data(items), std::size(items)));
}

template <typename Container>
MutableBytes AsMutableBytes(Container& items) {
  return std::as_writable_bytes(std::span(std::data(items), std::size(items)));
}

inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Reads a number from memory of any alignment.
template <typename T>
T LoadUnaligned(const void* source) {
  T value;
  std::memcpy(static_cast<void*>(&value), source, sizeof value);
  return value;
}

template <typename T>
void AppendLittleEndian(T value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Unlike memcpy, accepts the null pointer of an empty span.
inline void CopyBytes(Bytes source, std::byte* target) {
  if (!source.empty()) std::memcpy(target, source.data(), source.size());
}

}  // namespace warmstore
