#include "tensor/seeded_random.h"

#include <array>
#include <cmath>
#include <numbers>

namespace warmstore {
namespace {

template <size_t N>
double Polynomial(const std::array<double, N>& highest_first, double x) {
  double sum = highest_first[0];
#pragma GCC unroll 16
  for (size_t i = 1; i < N; ++i) sum = sum * x + highest_first[i];
  return sum;
}

// std::log may differ in its last bit from one C library to the next.
double PortableLog(double x) {
  int exponent = 0;
  const double mantissa = std::frexp(x, &exponent) * std::numbers::sqrt2;
  const double s = (mantissa - 1) / (mantissa + 1);
  constexpr std::array kAtanhSeries = {1.0 / 15, 1.0 / 13, 1.0 / 11, 1.0 / 9,
                                       1.0 / 7,  1.0 / 5,  1.0 / 3,  1.0};
  return (exponent - 0.5) * std::numbers::ln2 + 2 * s * Polynomial(kAtanhSeries, s * s);
}

// Peter Acklam's rational approximations.
constexpr double kTail = 0.02425;
constexpr std::array kCentreNumerator = {-3.969683028665376e+01, 2.209460984245205e+02,
                                         -2.759285104469687e+02, 1.383577518672690e+02,
                                         -3.066479806614716e+01, 2.506628277459239e+00};
constexpr std::array kCentreDenominator = {-5.447609879822406e+01, 1.615858368580409e+02,
                                           -1.556989798598866e+02, 6.680131188771972e+01,
                                           -1.328068155288572e+01, 1.0};
constexpr std::array kTailNumerator = {-7.784894002430293e-03, -3.223964580411365e-01,
                                       -2.400758277161838e+00, -2.549732539343734e+00,
                                       4.374664141464968e+00,  2.938163982698783e+00};
constexpr std::array kTailDenominator = {7.784695709041462e-03, 3.224671290700398e-01,
                                         2.445134137142996e+00, 3.754408661907416e+00, 1.0};

}  // namespace

double NormalQuantile(double probability) {
  const double q = probability - 0.5;
  if (std::abs(q) <= 0.5 - kTail) [[likely]] {
    return q * Polynomial(kCentreNumerator, q * q) / Polynomial(kCentreDenominator, q * q);
  }
  const double r = std::sqrt(-2 * PortableLog(q < 0 ? probability : 1 - probability));
  return std::copysign(Polynomial(kTailNumerator, r) / Polynomial(kTailDenominator, r), q);
}

}  // namespace warmstore
