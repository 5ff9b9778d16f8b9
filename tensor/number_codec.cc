#include "tensor/number_codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>

namespace warmstore {
namespace {

// Each codec names its Element, and has Encode(double) and Decode(Element).

template <typename T>
struct NativeFloat {
  using Element = T;
  static T Encode(double value) { return static_cast<T>(value); }
  static double Decode(T element) { return std::real(element); }
};

struct Boolean {
  using Element = uint8_t;
  static uint8_t Encode(double value) { return value != 0 ? 1 : 0; }
  static double Decode(uint8_t element) { return element != 0 ? 1 : 0; }
};

// An integer in the low `Bits` of a T.
template <typename T, int Bits = 8 * sizeof(T)>
struct Integer {
  using Element = T;
  using Unsigned = std::make_unsigned_t<T>;
  static constexpr int kSpare = 8 * sizeof(T) - Bits;
  static constexpr T kMin = std::numeric_limits<T>::min() >> kSpare;
  static constexpr T kMax = std::numeric_limits<T>::max() >> kSpare;

  static T Encode(double value) {
    T number = 0;
    if (value >= static_cast<double>(kMax)) {
      number = kMax;
    } else if (value <= static_cast<double>(kMin)) {
      number = kMin;
    } else if (!std::isnan(value)) {
      number = static_cast<T>(std::nearbyint(value));
    }
    return static_cast<T>(number & (std::numeric_limits<Unsigned>::max() >> kSpare));
  }
  static double Decode(T element) {
    return static_cast<double>(static_cast<T>(element << kSpare) >> kSpare);
  }
};

// What a small float does with its highest codes.
enum class Specials {
  kIeee,               // The top exponent holds infinities and NaNs.
  kTopCodeIsNan,       // "fn"
  kNegativeZeroIsNan,  // "fnuz"
  kNone,
};

template <typename T, int ExponentBits, int MantissaBits, int Bias, Specials Kind>
struct SmallFloat {
  using Element = T;
  static constexpr uint64_t kSign = uint64_t{1} << (ExponentBits + MantissaBits);
  static constexpr uint64_t kSmallestNormal = uint64_t{1} << MantissaBits;
  static constexpr uint64_t kInfinity = kSign - kSmallestNormal;
  static constexpr uint64_t kLargest = Kind == Specials::kIeee           ? kInfinity - 1
                                       : Kind == Specials::kTopCodeIsNan ? kSign - 2
                                                                         : kSign - 1;
  static constexpr int kDroppedBits = 52 - MantissaBits;
  static constexpr uint64_t kRebias = uint64_t{1023 - Bias} << 52;
  static constexpr double kSubnormalStep =
      std::bit_cast<double>(uint64_t{1023 + 1 - Bias - MantissaBits} << 52);

  static T Encode(double value) {
    if (std::isnan(value)) {
      return Kind == Specials::kNegativeZeroIsNan || Kind == Specials::kNone ? kSign : kSign - 1;
    }
    const double magnitude = std::abs(value);
    uint64_t code = 0;
    if (magnitude < kSubnormalStep * kSmallestNormal) {
      code = static_cast<uint64_t>(std::nearbyint(magnitude / kSubnormalStep));
    } else {
      const uint64_t bits = std::bit_cast<uint64_t>(magnitude) - kRebias;
      const uint64_t odd = (bits >> kDroppedBits) & 1;
      code = (bits + (uint64_t{1} << (kDroppedBits - 1)) - 1 + odd) >> kDroppedBits;
    }
    code = std::min(code, Kind == Specials::kIeee ? kInfinity : kLargest);
    if (Kind == Specials::kNegativeZeroIsNan && code == 0) return 0;
    return static_cast<T>(code | (std::signbit(value) ? kSign : 0));
  }

  static double Decode(T element) {
    const uint64_t code = element & (kSign - 1);
    double magnitude = std::bit_cast<double>((code << kDroppedBits) + kRebias);
    if (code < kSmallestNormal) magnitude = static_cast<double>(code) * kSubnormalStep;
    if (code > kLargest || (Kind == Specials::kNegativeZeroIsNan && element == kSign)) {
      magnitude = Kind == Specials::kIeee && code == kInfinity
                      ? std::numeric_limits<double>::infinity()
                      : std::numeric_limits<double>::quiet_NaN();
    }
    return (element & kSign) != 0 ? -magnitude : magnitude;
  }
};

// The unsigned scale of the microscaling formats.
struct PowerOfTwo {
  using Element = uint8_t;
  static constexpr uint8_t kNan = 255;
  static uint8_t Encode(double value) {
    if (std::isnan(value)) return kNan;
    const uint64_t bits = std::bit_cast<uint64_t>(std::clamp(value, 0x1p-127, 0x1p127));
    return static_cast<uint8_t>(((bits + (uint64_t{1} << 51)) >> 52) - (1023 - 127));
  }
  static double Decode(uint8_t element) {
    return element == kNan ? std::numeric_limits<double>::quiet_NaN()
                           : std::ldexp(1.0, element - 127);
  }
};

template <typename Visit>
void WithCodec(DType dtype, const Visit& visit) {
  switch (dtype) {
      // clang-format off
    case DType::kFloat32: return visit(NativeFloat<float>());
    case DType::kFloat64: return visit(NativeFloat<double>());
    case DType::kComplex64: return visit(NativeFloat<std::complex<float>>());
    case DType::kComplex128: return visit(NativeFloat<std::complex<double>>());
    case DType::kBool: return visit(Boolean());
    case DType::kInt8: case DType::kQint8: return visit(Integer<int8_t>());
    case DType::kInt16: case DType::kQint16: return visit(Integer<int16_t>());
    case DType::kInt32: case DType::kQint32: return visit(Integer<int32_t>());
    case DType::kInt64: return visit(Integer<int64_t>());
    case DType::kUint8: case DType::kQuint8: return visit(Integer<uint8_t>());
    case DType::kUint16: case DType::kQuint16: return visit(Integer<uint16_t>());
    case DType::kUint32: return visit(Integer<uint32_t>());
    case DType::kUint64: return visit(Integer<uint64_t>());
    case DType::kInt4: return visit(Integer<int8_t, 4>());
    case DType::kInt2: return visit(Integer<int8_t, 2>());
    case DType::kUint4: return visit(Integer<uint8_t, 4>());
    case DType::kUint2: return visit(Integer<uint8_t, 2>());
    case DType::kBfloat16: return visit(SmallFloat<uint16_t, 8, 7, 127, Specials::kIeee>());
    case DType::kFloat16: return visit(SmallFloat<uint16_t, 5, 10, 15, Specials::kIeee>());
    case DType::kFloat8E5m2: return visit(SmallFloat<uint8_t, 5, 2, 15, Specials::kIeee>());
    case DType::kFloat8E4m3fn:
      return visit(SmallFloat<uint8_t, 4, 3, 7, Specials::kTopCodeIsNan>());
    case DType::kFloat8E4m3fnuz:
      return visit(SmallFloat<uint8_t, 4, 3, 8, Specials::kNegativeZeroIsNan>());
    case DType::kFloat8E4m3b11fnuz:
      return visit(SmallFloat<uint8_t, 4, 3, 11, Specials::kNegativeZeroIsNan>());
    case DType::kFloat8E5m2fnuz:
      return visit(SmallFloat<uint8_t, 5, 2, 16, Specials::kNegativeZeroIsNan>());
    case DType::kFloat4E2m1fn: return visit(SmallFloat<uint8_t, 2, 1, 1, Specials::kNone>());
    case DType::kFloat8E8m0fnu: return visit(PowerOfTwo());
    // clang-format on
    case DType::kString:
    case DType::kVariant:
    case DType::kPackedFloat4E2m1:
    case DType::kPackedFloat6E2m3:
    case DType::kPackedFloat6E3m2:
      std::abort();
  }
}

}  // namespace

void EncodeNumbers(std::span<const double> values, DType dtype, MutableBytes out) {
  WithCodec(dtype, [values, out]<typename Codec>(Codec) {
    for (size_t i = 0; i < values.size(); ++i) {
      const typename Codec::Element element = Codec::Encode(values[i]);
      std::memcpy(out.data() + i * sizeof element, &element, sizeof element);
    }
  });
}

void DecodeNumbers(Bytes elements, DType dtype, std::span<double> out) {
  WithCodec(dtype, [elements, out]<typename Codec>(Codec) {
    using Element = typename Codec::Element;
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = Codec::Decode(LoadUnaligned<Element>(elements.data() + i * sizeof(Element)));
    }
  });
}

}  // namespace warmstore
