#pragma once

#include <xxhash.h>

#include <string>

#include "tensor/bytes.h"

namespace warmstore::pipeline {

// Adds to a digest, with XXH3. Saved states hold digests, so these never change.
inline uint64_t Digest(uint64_t digest, Bytes bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), digest);
}
inline uint64_t Digest(uint64_t digest, uint64_t number) {
  return Digest(digest, std::as_bytes(std::span(&number, 1)));
}

// Something that a saved state depends on.
struct Dependency {
  std::string name;
  uint64_t digest;
};

}  // namespace warmstore::pipeline
