#pragma once

#include <cstdint>

#include "tensor/bytes.h"

namespace warmstore {

// The CRC32C of `bytes`, or of whatever gave `crc` followed by `bytes`.
uint32_t Crc32c(Bytes bytes, uint32_t crc = 0);

}  // namespace warmstore
