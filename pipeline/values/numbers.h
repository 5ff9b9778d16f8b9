// Arithmetic over dtypes.
#pragma once

#include <cstdint>
#include <type_traits>

#include "pipeline/values/array.h"

namespace warmstore::pipeline {

inline bool IsInteger(DType dtype) {
  return TraitsOf(dtype).kind == NumberKind::kSigned ||
         TraitsOf(dtype).kind == NumberKind::kUnsigned;
}
inline bool IsFloat(DType dtype) { return TraitsOf(dtype).kind == NumberKind::kFloat; }
inline bool IsReal(DType dtype) { return IsInteger(dtype) || IsFloat(dtype); }

// The dtype that C++ computes in for `dtype`: itself, or a wider one for small types.
DType ComputedAs(DType dtype);

// Calls `visit(T())` with the C++ type of `dtype`, which ComputedAs must have given.
// A bool is taken as a uint8_t.
template <typename Visit>
void WithType(DType dtype, const Visit& visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
  switch (dtype) {
    case DType::kFloat32:
      return visit(float());
    case DType::kFloat64:
      return visit(double());
    case DType::kInt8:
      return visit(int8_t());
    case DType::kInt16:
      return visit(int16_t());
    case DType::kInt32:
      return visit(int32_t());
    case DType::kInt64:
      return visit(int64_t());
    case DType::kBool:
    case DType::kUint8:
      return visit(uint8_t());
    case DType::kUint16:
      return visit(uint16_t());
    case DType::kUint32:
      return visit(uint32_t());
    case DType::kUint64:
      return visit(uint64_t());
    default:
      Refuse("there is no arithmetic on {}", NameOf(dtype));
  }
  // NOLINTEND(bugprone-branch-clone)
}

// Floats are cut toward zero and saturate, and integers wrap around.
Array Cast(const Array& array, DType dtype);

// A scalar of `dtype` with the value of the scalar `number`. Fails if that would
// change an integer.
Array CastExactly(const Array& number, DType dtype);

}  // namespace warmstore::pipeline
