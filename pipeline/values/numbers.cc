#include "pipeline/values/numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensor/number_codec.h"

namespace warmstore::pipeline {
namespace {

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): an int8 keeps its sign.
}

}  // namespace

DType ComputedAs(DType dtype) {
  if (dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kFloat32) return dtype;
  const DTypeTraits& traits = TraitsOf(dtype);
  if (traits.kind == NumberKind::kFloat) return traits.bits == 64 ? dtype : DType::kFloat32;
  const bool is_plain = traits.name.ends_with(std::to_string(traits.bits)) && traits.name[0] != 'q';
  return IsInteger(dtype) && !is_plain ? DType::kInt32 : dtype;
}

Array Cast(const Array& array, DType dtype) {
  if (array.dtype() == dtype) return array;
  Array result(dtype, array.shape());
  if (ComputedAs(array.dtype()) != array.dtype()) {
    const Array wide(DType::kFloat64, array.shape());
    DecodeNumbers(array.bytes(), array.dtype(), wide.As<double>());
    return Cast(wide, dtype);
  }
  if (ComputedAs(dtype) != dtype || TraitsOf(dtype).kind == NumberKind::kComplex) {
    EncodeNumbers(Cast(array, DType::kFloat64).As<double>(), dtype,
                  {result.at(0), result.bytes().size()});
    return result;
  }
  WithType(array.dtype(), [&]<typename From>(From) {
    const std::span<From> values = array.As<From>();
    if (dtype == DType::kBool) {
      std::ranges::transform(values, result.As<uint8_t>().begin(),
                             [](From value) { return value != 0; });
      return;
    }
    WithType(dtype, [&]<typename To>(To) {
      std::ranges::transform(values, result.As<To>().begin(), Convert<To, From>);
    });
  });
  return result;
}

Array CastExactly(const Array& number, DType dtype) {
  if (number.is_text() != (dtype == DType::kString))
    Refuse("{} cannot stand for {}", NameOf(number.dtype()), NameOf(dtype));
  Array cast = Cast(number, dtype);
  if (!IsInteger(dtype)) return cast;
  const Array before = Cast(number, DType::kFloat64);
  const Array after = Cast(cast, DType::kFloat64);
  const auto [changed, ignored] = std::ranges::mismatch(before.As<double>(), after.As<double>());
  if (changed == before.As<double>().end()) return cast;
  Refuse("{} cannot hold {}; cast the other value first", NameOf(dtype), *changed);
}

}  // namespace warmstore::pipeline
