// The types of tensor elements.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace warmstore {

// Numbered as warmstore.v1.DType, which documents the encodings.
enum class DType : uint8_t {
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUint8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kQint8 = 11,
  kQuint8 = 12,
  kQint32 = 13,
  kBfloat16 = 14,
  kQint16 = 15,
  kQuint16 = 16,
  kUint16 = 17,
  kComplex128 = 18,
  kFloat16 = 19,
  kVariant = 21,
  kUint32 = 22,
  kUint64 = 23,
  kFloat8E5m2 = 24,
  kFloat8E4m3fn = 25,
  kFloat8E4m3fnuz = 26,
  kFloat8E4m3b11fnuz = 27,
  kFloat8E5m2fnuz = 28,
  kInt4 = 29,
  kUint4 = 30,
  kInt2 = 31,
  kUint2 = 32,
  kFloat4E2m1fn = 33,
  kFloat8E8m0fnu = 64,
  kPackedFloat4E2m1 = 65,
  kPackedFloat6E2m3 = 66,
  kPackedFloat6E3m2 = 67,
};

enum class NumberKind : uint8_t { kNone, kBool, kSigned, kUnsigned, kFloat, kComplex };

struct DTypeTraits {
  DType dtype;
  std::string_view name;  // NumPy's or ml_dtypes's, where they have one.
  int bits;               // Of storage for one element. 0 if elements vary in length.
  NumberKind kind;
};

std::span<const DTypeTraits> AllDTypes();
const DTypeTraits& TraitsOf(DType dtype);

// Returns INVALID_ARGUMENT for a number that names no dtype.
absl::StatusOr<DType> DTypeFromNumber(int number);

inline std::string_view NameOf(DType dtype) { return TraitsOf(dtype).name; }
inline bool IsFixedWidth(DType dtype) { return TraitsOf(dtype).bits != 0; }
inline bool IsPacked(DType dtype) { return TraitsOf(dtype).bits % 8 != 0; }

// The size of `count` fixed-width elements. Returns INVALID_ARGUMENT if they
// are bit-packed and end inside a byte.
absl::StatusOr<uint64_t> ByteSize(DType dtype, int64_t count);

}  // namespace warmstore
