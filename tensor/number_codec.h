// Converts tensor elements to and from double.
#pragma once

#include <span>

#include "tensor/bytes.h"
#include "tensor/dtype.h"

namespace warmstore {

// Whether the functions below take `dtype`: all but strings, variants and
// bit-packed floats.
inline bool IsNumeric(DType dtype) { return TraitsOf(dtype).kind != NumberKind::kNone; }

// Rounds to the nearest element, ties to even. A value out of range becomes an
// infinity where the dtype has one, and else its nearest finite value. Complex
// elements get no imaginary part. `out` holds one element for each value.
void EncodeNumbers(std::span<const double> values, DType dtype, MutableBytes out);

// The reverse. Complex elements give their real part.
void DecodeNumbers(Bytes elements, DType dtype, std::span<double> out);

}  // namespace warmstore
