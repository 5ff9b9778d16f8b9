// Random numbers that are the same on every platform and in every release.
// docs/format.md specifies them.
#pragma once

#include <cstdint>
#include <string_view>

namespace warmstore {

// Output `index`, from 0, of the SplitMix64 generator seeded with `key`.
constexpr uint64_t RandomBits(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// A key for the stream that `label` names under `key`.
constexpr uint64_t DeriveKey(uint64_t key, std::string_view label) {
  key = RandomBits(key, label.size());
  for (const char c : label) key = RandomBits(key, static_cast<uint8_t>(c));
  return key;
}

// Strictly between 0 and 1.
constexpr double ToUniform(uint64_t bits) {
  return (static_cast<double>(static_cast<int64_t>(bits >> 12)) + 0.5) * 0x1p-52;
}

// The standard normal's inverse distribution function, to a relative 1.2e-9.
double NormalQuantile(double probability);

}  // namespace warmstore
