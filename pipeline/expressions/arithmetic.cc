// Ops that work element by element.

#include <cmath>
#include <functional>

#include "pipeline/expressions/broadcast.h"
#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

template <typename T>
constexpr bool kIsFloat = std::is_floating_point_v<T>;

// Both round toward minus infinity, as Python does.
struct Modulo {
  template <typename T>
  T operator()(T a, T b) const {
    T rest = 0;
    if constexpr (kIsFloat<T>) {
      rest = std::fmod(a, b);
    } else {
      if (b == 0) Refuse("an integer is divided by zero");
      rest = std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
    }
    return rest != 0 && std::less()(rest, T()) != std::less()(b, T()) ? rest + b : rest;
  }
};

struct FloorDivide {
  template <typename T>
  T operator()(T a, T b) const {
    if constexpr (kIsFloat<T>) {
      return std::floor(a / b);
    } else {
      const bool is_inexact = Modulo()(a, b) != 0;
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0 - a;
      return a / b - (is_inexact && std::less()(a, T()) != std::less()(b, T()) ? 1 : 0);
    }
  }
};

struct Power {
  template <typename T>
  T operator()(T base, T exponent) const {
    if constexpr (kIsFloat<T>) {
      return std::pow(base, exponent);
    } else {
      if (std::less()(exponent, T())) Refuse("an integer is raised to a negative power");
      T result = 1;
      for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
      return result;
    }
  }
};

// A NaN wins both.
struct Minimum {
  template <typename T>
  T operator()(T a, T b) const {
    return a < b || std::isnan(a) ? a : b;
  }
};
struct Maximum {
  template <typename T>
  T operator()(T a, T b) const {
    return a > b || std::isnan(a) ? a : b;
  }
};

template <typename T, typename Result, typename Operator>
void Apply(const Array& a, const Array& b, const Array& result) {
  const Broadcast left(a, result.shape());
  const Broadcast right(b, result.shape());
  const std::span<Result> out = result.As<Result>();
  for (int64_t i = 0; i < result.size(); ++i) out[i] = Operator()(left.At<T>(i), right.At<T>(i));
}

Shape ResultShape(const Inputs& in) { return *BroadcastShapes(in[0].shape(), in[1].shape()); }

PartialShape ResultShape(const Site& site) {
  return BroadcastShapes(site.Dense(0).shape, site.Dense(1).shape);
}

void CheckIsReal(DType dtype) {
  if (!IsReal(dtype)) Refuse("it takes real numbers, not {}", NameOf(dtype));
}

template <typename Operator>
Compiled ArithmeticIn(DType dtype, const Site& site) {
  return Compiled::Of({dtype, ResultShape(site)},
                      [dtype, wide = ComputedAs(dtype)](const Inputs& in) {
                        const Array result(wide, ResultShape(in));
                        WithType(wide, [&]<typename T>(T) {
                          Apply<T, T, Operator>(Cast(in[0], wide), Cast(in[1], wide), result);
                        });
                        return Cast(result, dtype);
                      });
}

template <typename Operator>
Compiled Arithmetic(Site& site) {
  const DType dtype = site.Unify(0);
  CheckIsReal(dtype);
  return ArithmeticIn<Operator>(dtype, site);
}

// Integers become floats first, as in TensorFlow.
Compiled Divide(Site& site) {
  const DType dtype = site.Unify(0);
  CheckIsReal(dtype);
  const DType as_float = TraitsOf(dtype).bits <= 16 ? DType::kFloat32 : DType::kFloat64;
  return ArithmeticIn<std::divides<>>(IsFloat(dtype) ? dtype : as_float, site);
}

Compiled Add(Site& site) {
  if (site.Unify(0) != DType::kString) return Arithmetic<std::plus<>>(site);
  return Compiled::Of({DType::kString, ResultShape(site)}, [](const Inputs& in) {
    Array result(DType::kString, ResultShape(in));
    const Broadcast left(in[0], result.shape());
    const Broadcast right(in[1], result.shape());
    std::vector<std::string> joined(result.size());
    size_t total = 0;
    for (int64_t i = 0; i < result.size(); ++i) {
      result.strings()[i] =
          joined[i].append(left.At<std::string_view>(i)).append(right.At<std::string_view>(i));
      total += joined[i].size();
      if (total > kMaxArrayBytes)
        Fail(ResourceExhausted("the strings are over the limit of 1 GiB"));
    }
    result.OwnText();
    return result;
  });
}

template <typename Operator>
Compiled Compare(Site& site) {
  const DType dtype = site.Unify(0);
  if (dtype != DType::kString && dtype != DType::kBool) CheckIsReal(dtype);
  return Compiled::Of(
      {DType::kBool, ResultShape(site)}, [wide = ComputedAs(dtype)](const Inputs& in) {
        Array result(DType::kBool, ResultShape(in));
        const auto compare = [&]<typename T>(T) {
          Apply<T, uint8_t, Operator>(Cast(in[0], wide), Cast(in[1], wide), result);
        };
        wide == DType::kString ? compare(std::string_view()) : WithType(wide, compare);
        return result;
      });
}

// On booleans these are the logical operators.
template <typename Operator>
Compiled Bitwise(Site& site) {
  const DType dtype = site.Unify(0);
  if (dtype != DType::kBool && !IsInteger(dtype))
    Refuse("it takes bool or integers, not {}", NameOf(dtype));
  return Compiled::Of({dtype, ResultShape(site)}, [dtype](const Inputs& in) {
    const Array result(DType::kInt64, ResultShape(in));
    Apply<int64_t, int64_t, Operator>(Cast(in[0], DType::kInt64), Cast(in[1], DType::kInt64),
                                      result);
    return Cast(result, dtype);
  });
}

template <typename Operator>
Compiled Unary(const Spec& spec, Operator apply) {
  return Compiled::Of(spec, [apply, wide = ComputedAs(spec.dtype)](const Inputs& in) {
    const Array operand = Cast(in[0], wide);
    const Array result(wide, operand.shape());
    WithType(wide, [&]<typename T>(T) {
      for (int64_t i = 0; i < result.size(); ++i)
        result.As<T>()[i] = static_cast<T>(apply(operand.As<T>()[i]));
    });
    return Cast(result, in[0].dtype());
  });
}

Compiled Negative(Site& site) {
  CheckIsReal(site.Dense(0).dtype);
  return Unary(site.spec(0), std::negate());
}

Compiled Absolute(Site& site) {
  CheckIsReal(site.Dense(0).dtype);
  return Unary(site.spec(0), []<typename T>(T x) {
    return std::signbit(static_cast<double>(x)) ? static_cast<T>(-x) : x;
  });
}

Compiled Not(Site& site) { return Unary(site.OfDType(0, DType::kBool), std::logical_not()); }

template <double (*Apply)(double)>
Compiled OfFloats(Site& site) {
  if (!IsFloat(site.Dense(0).dtype)) Refuse("it takes floats, not {}", site.spec(0).Describe());
  return Unary(site.spec(0), Apply);
}

Compiled Where(Site& site) {
  const PartialShape& condition = site.OfDType(0, DType::kBool).shape;
  const DType dtype = site.Unify(1);
  const PartialShape shape =
      BroadcastShapes(condition, BroadcastShapes(site.spec(1).shape, site.spec(2).shape));
  return Compiled::Of({dtype, shape}, [](const Inputs& in) {
    Array result(in[1].dtype(), *BroadcastShapes(ResultShape(in), in[2].shape()));
    const std::array<Broadcast, 3> operands = {
        {{in[0], result.shape()}, {in[1], result.shape()}, {in[2], result.shape()}}};
    for (int64_t i = 0; i < result.size(); ++i)
      operands[operands[0].At<uint8_t>(i) != 0 ? 1 : 2].CopyTo(result, i);
    result.OwnText();
    return result;
  });
}

// Of a sparse or ragged leaf, casts the values.
Compiled CastTo(Site& site) {
  Spec spec = site.spec(0);
  const DType dtype = site.DTypeOf("dtype");
  if (dtype != spec.dtype) {
    if (spec.dtype == DType::kString) Refuse("strings become numbers through ws.to_number");
    if (spec.kind == Kind::kDataset || dtype == DType::kString ||
        (!IsReal(spec.dtype) && spec.dtype != DType::kBool)) {
      Refuse("{} cannot be cast to {}", spec.Describe(), NameOf(dtype));
    }
  }
  spec.dtype = dtype;
  Compiled compiled = Compiled::Of(spec, [dtype](const Inputs& in) {
    Leaf leaf = in.leaf(0);
    leaf.values = Cast(leaf.values, dtype);
    return leaf;
  });
  // A known length fits int32.
  if (dtype == DType::kInt32 || dtype == DType::kInt64) compiled.lengths = site.Lengths(0);
  return compiled;
}

}  // namespace

std::vector<Op> ArithmeticOps() {
  return {
      {"add", Add},
      {"subtract", Arithmetic<std::minus<>>},
      {"multiply", Arithmetic<std::multiplies<>>},
      {"divide", Divide},
      {"floor_divide", Arithmetic<FloorDivide>},
      {"mod", Arithmetic<Modulo>},
      {"pow", Arithmetic<Power>},
      {"minimum", Arithmetic<Minimum>},
      {"maximum", Arithmetic<Maximum>},
      {"equal", Compare<std::equal_to<>>},
      {"not_equal", Compare<std::not_equal_to<>>},
      {"less", Compare<std::less<>>},
      {"less_equal", Compare<std::less_equal<>>},
      {"and", Bitwise<std::bit_and<>>},
      {"or", Bitwise<std::bit_or<>>},
      {"xor", Bitwise<std::bit_xor<>>},
      {"not", Not},
      {"negative", Negative},
      {"abs", Absolute},
      {"exp", OfFloats<std::exp>},
      {"log", OfFloats<std::log>},
      {"sqrt", OfFloats<std::sqrt>},
      {"floor", OfFloats<std::floor>},
      {"where", Where},
      {"cast", CastTo},
  };
}

}  // namespace warmstore::pipeline
