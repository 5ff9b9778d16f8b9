#include "tensor/crc32c.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <bit>

namespace warmstore {
namespace {

// Multiplies polynomials modulo Castagnoli's. As in a CRC, the highest bit stands for x^0.
constexpr uint32_t Multiply(uint32_t a, uint32_t b) {
  constexpr uint32_t kModulus = 0x82f63b78;
  uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= b & -(a >> 31);
    b = (b >> 1) ^ (kModulus & -(b & 1));
  }
  return product;
}

// Entry i is x^(8 * 2^i), which moves a CRC past 2^i bytes.
constexpr std::array<uint32_t, 64> kShifts = [] {
  std::array<uint32_t, 64> shifts = {0x80000000 >> 8};
  for (size_t i = 1; i < shifts.size(); ++i) shifts[i] = Multiply(shifts[i - 1], shifts[i - 1]);
  return shifts;
}();

}  // namespace

uint32_t Crc32c(Bytes bytes, uint32_t crc) {
  // ISA-L takes an int length, and leaves both inversions to its caller.
  constexpr size_t kLongest = size_t{1} << 30;
  uint32_t state = ~crc;
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kLongest);
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    state = crc32_iscsi(data, static_cast<int>(size), state);
    bytes = bytes.subspan(size);
  }
  return ~state;
}

uint32_t Crc32cOfBoth(uint32_t first, uint32_t second, size_t second_size) {
  for (size_t rest = second_size; rest != 0; rest &= rest - 1) {
    first = Multiply(first, kShifts[std::countr_zero(rest)]);
  }
  return first ^ second;
}

}  // namespace warmstore
