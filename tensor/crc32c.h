#pragma once

#include <cstdint>

#include "tensor/bytes.h"

namespace warmstore {

// The CRC32C of `bytes`, or of whatever gave `crc` followed by `bytes`.
uint32_t Crc32c(Bytes bytes, uint32_t crc = 0);

// The CRC32C of two stretches of bytes together, from that of each.
uint32_t Crc32cOfBoth(uint32_t first, uint32_t second, size_t second_size);

// A CRC32C as TensorFlow and LevelDB store it.
inline uint32_t MaskTfCrc(uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8; }

}  // namespace warmstore
