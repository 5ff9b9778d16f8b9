#include "server/remap/initializer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tensor/errors.h"
#include "tensor/number_codec.h"
#include "tensor/seeded_random.h"

namespace warmstore {
namespace {

// The probability that a standard normal draw is below -2.
constexpr double kBelowTwoSigma = 0.022750131948179195;

absl::Status CheckConstant(double value, DType dtype) {
  if (!IsNumeric(dtype)) {
    if (value == 0) return absl::OkStatus();
    return InvalidArgument("{} can only be initialized with zeros", NameOf(dtype));
  }
  std::array<std::byte, 16> element{};
  double stored = 0;
  EncodeNumbers({&value, 1}, dtype, element);
  DecodeNumbers(element, dtype, {&stored, 1});
  const NumberKind kind = TraitsOf(dtype).kind;
  const bool rounds = kind == NumberKind::kFloat || kind == NumberKind::kComplex;
  if (stored == value || (rounds && std::isfinite(stored) == std::isfinite(value))) {
    return absl::OkStatus();
  }
  return InvalidArgument("{} cannot hold the constant {}", NameOf(dtype), value);
}

absl::Status CheckNormal(const v1::Initializer::Normal& normal) {
  if (std::isfinite(normal.mean()) && std::isfinite(normal.stddev()) && normal.stddev() >= 0) {
    return absl::OkStatus();
  }
  return InvalidArgument("no normal distribution has mean {} and stddev {}", normal.mean(),
                         normal.stddev());
}

absl::Status Check(const v1::Initializer& options, DType dtype) {
  if (options.kind_case() == v1::Initializer::KIND_NOT_SET) {
    return InvalidArgument("the initializer has no kind");
  }
  if (options.has_constant()) return CheckConstant(options.constant(), dtype);
  if (TraitsOf(dtype).kind != NumberKind::kFloat) {
    return InvalidArgument("random initializers make real floating-point values, not {}",
                           NameOf(dtype));
  }
  if (options.has_normal()) return CheckNormal(options.normal());
  if (options.has_truncated_normal()) return CheckNormal(options.truncated_normal());
  const double range = options.uniform().maxval() - options.uniform().minval();
  if (std::isfinite(range) && range >= 0) return absl::OkStatus();
  return InvalidArgument("no uniform distribution runs from {} to {}", options.uniform().minval(),
                         options.uniform().maxval());
}

}  // namespace

absl::StatusOr<Initializer> Initializer::Create(const v1::Initializer& options,
                                                std::string_view tensor, DType dtype) {
  WS_RETURN_IF_ERROR(Check(options, dtype));
  return Initializer(options, DeriveKey(options.seed(), tensor), dtype);
}

void Initializer::Draw(int64_t row, int64_t first_column, std::span<double> values) const {
  if (options_.has_constant()) {
    std::ranges::fill(values, options_.constant());
    return;
  }
  const uint64_t row_key = RandomBits(key_, row);
  const auto draw = [&](double shift, double scale, const auto& shape) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = shift + scale * shape(ToUniform(RandomBits(row_key, first_column + i)));
    }
  };
  if (options_.has_normal()) {
    draw(options_.normal().mean(), options_.normal().stddev(), NormalQuantile);
  } else if (options_.has_truncated_normal()) {
    draw(options_.truncated_normal().mean(), options_.truncated_normal().stddev(),
         [](double u) { return NormalQuantile(kBelowTwoSigma + u * (1 - 2 * kBelowTwoSigma)); });
  } else {
    const v1::Initializer::Uniform& uniform = options_.uniform();
    draw(uniform.minval(), uniform.maxval() - uniform.minval(), [](double u) { return u; });
  }
}

void Initializer::Fill(int64_t row, int64_t first_column, MutableBytes out) const {
  if (!IsNumeric(dtype_)) {
    std::ranges::fill(out, std::byte{0});
    return;
  }
  const size_t width = TraitsOf(dtype_).bits / 8;
  std::array<double, 512> values;
  while (!out.empty()) {
    const auto batch = std::span(values).first(std::min(values.size(), out.size() / width));
    Draw(row, first_column, batch);
    EncodeNumbers(batch, dtype_, out);
    out = out.subspan(batch.size() * width);
    first_column += std::ssize(batch);
  }
}

}  // namespace warmstore
