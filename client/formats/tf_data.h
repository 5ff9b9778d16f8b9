// The bytes of tensors in the .data files of a TensorFlow V2 checkpoint.
#pragma once

#include <cstdint>

#include "client/formats/input_file.h"
#include "tensor/dtype.h"

namespace warmstore {

// Higher numbers are warmstore's own.
inline bool IsTfDType(DType dtype) { return dtype < DType::kFloat8E8m0fnu; }

// Continues `crc` over the length of one string or variant.
uint32_t SumTfLength(DType dtype, uint64_t length, uint32_t crc);

// Where the elements of one tensor or slice lie in a data file.
struct TfElements {
  DType dtype;
  int64_t count;
  uint64_t offset;
  uint64_t size;
  uint32_t masked_crc;
};

// The size of STRING or VARIANT elements in warmstore's encoding, from their stored lengths.
absl::StatusOr<uint64_t> MeasureTfElements(const InputFile& file, const TfElements& elements);

// Writes elements of any dtype in warmstore's encoding. Returns DATA_LOSS if they fail their
// checksum, which is only known once `sink` has them. Errors name neither tensor nor file.
absl::Status CopyTfElements(const InputFile& file, const TfElements& elements, ByteSink& sink);

}  // namespace warmstore
