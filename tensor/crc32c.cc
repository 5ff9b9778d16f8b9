#include "tensor/crc32c.h"

#include <isa-l/crc.h>

#include <algorithm>

namespace warmstore {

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

}  // namespace warmstore
