#include "tensor/dtype.h"

#include <algorithm>
#include <array>

#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr auto kDTypes = std::to_array<DTypeTraits>({
    {DType::kFloat32, "float32", 32, NumberKind::kFloat},
    {DType::kBfloat16, "bfloat16", 16, NumberKind::kFloat},
    {DType::kFloat16, "float16", 16, NumberKind::kFloat},
    {DType::kFloat64, "float64", 64, NumberKind::kFloat},
    {DType::kInt8, "int8", 8, NumberKind::kSigned},
    {DType::kInt16, "int16", 16, NumberKind::kSigned},
    {DType::kInt32, "int32", 32, NumberKind::kSigned},
    {DType::kInt64, "int64", 64, NumberKind::kSigned},
    {DType::kUint8, "uint8", 8, NumberKind::kUnsigned},
    {DType::kUint16, "uint16", 16, NumberKind::kUnsigned},
    {DType::kUint32, "uint32", 32, NumberKind::kUnsigned},
    {DType::kUint64, "uint64", 64, NumberKind::kUnsigned},
    {DType::kBool, "bool", 8, NumberKind::kBool},
    {DType::kComplex64, "complex64", 64, NumberKind::kComplex},
    {DType::kComplex128, "complex128", 128, NumberKind::kComplex},
    {DType::kString, "string", 0, NumberKind::kNone},
    {DType::kVariant, "variant", 0, NumberKind::kNone},
    {DType::kQint8, "qint8", 8, NumberKind::kSigned},
    {DType::kQint16, "qint16", 16, NumberKind::kSigned},
    {DType::kQint32, "qint32", 32, NumberKind::kSigned},
    {DType::kQuint8, "quint8", 8, NumberKind::kUnsigned},
    {DType::kQuint16, "quint16", 16, NumberKind::kUnsigned},
    {DType::kFloat8E5m2, "float8_e5m2", 8, NumberKind::kFloat},
    {DType::kFloat8E4m3fn, "float8_e4m3fn", 8, NumberKind::kFloat},
    {DType::kFloat8E4m3fnuz, "float8_e4m3fnuz", 8, NumberKind::kFloat},
    {DType::kFloat8E4m3b11fnuz, "float8_e4m3b11fnuz", 8, NumberKind::kFloat},
    {DType::kFloat8E5m2fnuz, "float8_e5m2fnuz", 8, NumberKind::kFloat},
    {DType::kFloat8E8m0fnu, "float8_e8m0fnu", 8, NumberKind::kFloat},
    {DType::kFloat4E2m1fn, "float4_e2m1fn", 8, NumberKind::kFloat},
    {DType::kInt4, "int4", 8, NumberKind::kSigned},
    {DType::kInt2, "int2", 8, NumberKind::kSigned},
    {DType::kUint4, "uint4", 8, NumberKind::kUnsigned},
    {DType::kUint2, "uint2", 8, NumberKind::kUnsigned},
    {DType::kPackedFloat4E2m1, "packed_float4_e2m1", 4, NumberKind::kNone},
    {DType::kPackedFloat6E2m3, "packed_float6_e2m3", 6, NumberKind::kNone},
    {DType::kPackedFloat6E3m2, "packed_float6_e3m2", 6, NumberKind::kNone},
});

}  // namespace

std::span<const DTypeTraits> AllDTypes() { return kDTypes; }

const DTypeTraits& TraitsOf(DType dtype) {
  return *std::ranges::find(kDTypes, dtype, &DTypeTraits::dtype);
}

absl::StatusOr<DType> DTypeFromNumber(int number) {
  for (const DTypeTraits& traits : kDTypes) {
    if (static_cast<int>(traits.dtype) == number) return traits.dtype;
  }
  return InvalidArgument("dtype {} is not one that warmstore knows", number);
}

absl::StatusOr<uint64_t> ByteSize(DType dtype, int64_t count) {
  const uint64_t bits = static_cast<uint64_t>(count) * TraitsOf(dtype).bits;
  if (bits % 8 != 0) {
    return InvalidArgument("{} elements of {} end inside a byte; cut it between bytes", count,
                           NameOf(dtype));
  }
  return bits / 8;
}

}  // namespace warmstore
