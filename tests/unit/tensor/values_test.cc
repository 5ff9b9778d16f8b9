// Numbers, random draws, checksums, escapes and buffers.
#include <cmath>
#include <numeric>

#include "tensor/buffer.h"
#include "tensor/crc32c.h"
#include "tensor/number_codec.h"
#include "tensor/seeded_random.h"
#include "tests/unit/dice.h"
#include "tests/unit/testing.h"

namespace warmstore {
namespace {

uint64_t Encode(double value, DType dtype) {
  uint64_t element[2] = {};
  EncodeNumbers({&value, 1}, dtype, AsMutableBytes(element));
  EXPECT_EQ(element[1], 0);
  return element[0];
}

double Decode(uint64_t code, DType dtype) {
  const uint64_t element[2] = {code, 0};
  double value = 0;
  DecodeNumbers(AsBytes(element), dtype, {&value, 1});
  return value;
}

double Rounded(double value, DType dtype) { return Decode(Encode(value, dtype), dtype); }

// From NumPy and ml_dtypes.
const struct {
  DType dtype;
  uint64_t codes;
  int nans;
  double smallest;
  double largest;
  uint32_t crc;  // Of every code's value as a double, with 0 for NaN.
} kSmallFloats[] = {
    {DType::kBfloat16, 65536, 254, 0x1p-133, 0x1.fep127, 0x5524f04c},
    {DType::kFloat16, 65536, 2046, 0x1p-24, 65504, 0xd1c13c2d},
    {DType::kFloat8E5m2, 256, 6, 0x1p-16, 57344, 0xc22a3133},
    {DType::kFloat8E4m3fn, 256, 2, 0x1p-9, 448, 0xe0d44585},
    {DType::kFloat8E4m3fnuz, 256, 1, 0x1p-10, 240, 0x21ae5cb7},
    {DType::kFloat8E4m3b11fnuz, 256, 1, 0x1p-13, 30, 0x6826a412},
    {DType::kFloat8E5m2fnuz, 256, 1, 0x1p-17, 57344, 0xe732391e},
    {DType::kFloat8E8m0fnu, 256, 1, 0x1p-127, 0x1p127, 0xb83050f3},
    {DType::kFloat4E2m1fn, 16, 0, 0.5, 6, 0xb8fcf819},
};

TEST(SmallFloats, DecodeEveryCodeAsMlDtypesDoesAndEncodeItBack) {
  for (const auto& known : kSmallFloats) {
    SCOPED_TRACE(NameOf(known.dtype));
    std::vector<double> values;
    int nans = 0;
    for (uint64_t code = 0; code < known.codes; ++code) {
      const double value = Decode(code, known.dtype);
      values.push_back(std::isnan(value) ? 0 : value);
      nans += std::isnan(value);
      if (std::isnan(value)) continue;
      ASSERT_EQ(Encode(value, known.dtype), code);
    }
    EXPECT_EQ(nans, known.nans);
    EXPECT_EQ(Crc32c(AsBytes(values)), known.crc);
    EXPECT_EQ(values[values[0] == 0 ? 1 : 0], known.smallest);
    EXPECT_EQ(std::isnan(Rounded(NAN, known.dtype)), known.nans > 0);
  }
}

TEST(SmallFloats, RoundToTheNearestWithTiesToEvenAndOverflowAsDocumented) {
  for (const auto& known : kSmallFloats) {
    const DType dtype = known.dtype;
    SCOPED_TRACE(NameOf(dtype));
    // With no mantissa, the even neighbour of 1.5 is 2.
    const bool is_scale = dtype == DType::kFloat8E8m0fnu;
    for (uint64_t code = 0; Decode(code, dtype) < known.largest; ++code) {
      const double tie = (Decode(code, dtype) + Decode(code + 1, dtype)) / 2;
      ASSERT_EQ(Encode(std::nextafter(tie, 0), dtype), code);
      ASSERT_EQ(Encode(tie, dtype), is_scale ? code + 1 : code + code % 2);
      ASSERT_EQ(Encode(std::nextafter(tie, INFINITY), dtype), code + 1);
      ASSERT_EQ(Rounded(-tie, dtype), is_scale ? known.smallest : -Rounded(tie, dtype));
    }
    EXPECT_EQ(Rounded(1e300, dtype), known.nans > 2 ? INFINITY : known.largest);
    EXPECT_EQ(Rounded(INFINITY, dtype), known.nans > 2 ? INFINITY : known.largest);
  }
}

TEST(Integers, RoundTiesToEvenAndSaturate) {
  for (const DTypeTraits& traits : AllDTypes()) {
    const bool is_signed = traits.kind == NumberKind::kSigned;
    if (!is_signed && traits.kind != NumberKind::kUnsigned) continue;
    SCOPED_TRACE(traits.name);
    const int bits = traits.name.ends_with("int4")   ? 4
                     : traits.name.ends_with("int2") ? 2
                                                     : traits.bits;
    const uint64_t all_ones = UINT64_MAX >> (64 - bits);
    EXPECT_EQ(Encode(1e300, traits.dtype), all_ones >> is_signed);
    EXPECT_EQ(Rounded(-1e300, traits.dtype), is_signed ? -std::ldexp(1, bits - 1) : 0);
    EXPECT_EQ(Encode(-1, traits.dtype), is_signed ? all_ones : 0);
    EXPECT_EQ(Rounded(0.5, traits.dtype), 0);
    EXPECT_EQ(Rounded(is_signed ? -1.5 : 1.5, traits.dtype), is_signed ? -2 : 2);
    EXPECT_EQ(Rounded(NAN, traits.dtype), 0);
  }
}

TEST(Numbers, TakeTheUsualEncodingsOfWideFloatsComplexesAndBooleans) {
  EXPECT_EQ(Encode(0.1, DType::kFloat32), 0x3dcccccd);
  EXPECT_EQ(Encode(0.1, DType::kComplex64), 0x3dcccccd);
  EXPECT_EQ(Encode(0.1, DType::kFloat64), 0x3fb999999999999a);
  EXPECT_EQ(Rounded(0.1, DType::kComplex128), 0.1);
  EXPECT_EQ(Encode(-0.1, DType::kBool), 1);
  EXPECT_EQ(Encode(-0.0, DType::kBool), 0);
}

// Computed in Python. Stored seeds depend on these, so they must never change.
TEST(SeededRandom, GivesItsFixedVectors) {
  EXPECT_EQ(RandomBits(0, 0), 0xe220a8397b1dcdaf);
  EXPECT_EQ(RandomBits(0, 1), 0x6e789e6aa1b965f4);
  EXPECT_EQ(RandomBits(42, 1000), 0x5566dbe893f1b4ae);
  EXPECT_EQ(RandomBits(UINT64_MAX, UINT64_MAX), 0xb4d055fcf2cbbd7b);
  EXPECT_EQ(DeriveKey(0, ""), 0xe220a8397b1dcdaf);
  EXPECT_EQ(DeriveKey(42, "embeddings"), 0x041dcd4d62feba79);
  EXPECT_EQ(DeriveKey(42, "é"), 0x744a3630af70b467);
  EXPECT_EQ(ToUniform(0), 0x1p-53);
  EXPECT_EQ(ToUniform(UINT64_MAX), 1 - 0x1p-53);
  EXPECT_EQ(ToUniform(0xe220a8397b1dcdaf), 0.8833108082136426);
  EXPECT_EQ(NormalQuantile(0x1p-53), -8.20953614515149);
  EXPECT_EQ(NormalQuantile(0.001), -3.090232304709403);
  EXPECT_EQ(NormalQuantile(0.25), -0.6744897502234225);
  EXPECT_EQ(NormalQuantile(0.5), 0);
  EXPECT_EQ(NormalQuantile(0.975), 1.959963986120195);
  EXPECT_EQ(NormalQuantile(0.999), 3.090232304709403);
}

TEST(NormalQuantile, InvertsTheDistributionFunctionToItsStatedError) {
  for (double x = -8.005; x < 5; x += 0.01) {
    ASSERT_NEAR(NormalQuantile(std::erfc(-x / std::sqrt(2)) / 2), x, 1.2e-9 * std::abs(x));
  }
}

TEST(Crc32c, GivesTheKnownAnswersHoweverTheBytesAreSplit) {
  std::string ascending(32, '\0');
  std::iota(ascending.begin(), ascending.end(), 0);
  const std::pair<std::string, uint32_t> answers[] = {{"", 0},
                                                      {"123456789", 0xe3069283},
                                                      {std::string(32, '\0'), 0x8a9136aa},
                                                      {std::string(32, '\xff'), 0x62a8ab43},
                                                      {ascending, 0x46dd794e}};
  for (const auto& [text, crc] : answers) {
    for (size_t cut = 0; cut <= text.size(); ++cut) {
      EXPECT_EQ(Crc32c(AsBytes(text).subspan(cut), Crc32c(AsBytes(text).first(cut))), crc);
    }
  }
}

TEST(Escaped, HidesControlsAndInvalidUtf8AndKeepsOtherText) {
  EXPECT_EQ(Escaped("naïve 日本"), "naïve 日本");
  EXPECT_EQ(Escaped("a\nb\x1b[0m"), R"(a\nb\x1b[0m)");
  EXPECT_EQ(Escaped(std::string_view("\0\xff", 2)), R"(\x00\xff)");
  EXPECT_EQ(Escaped("cut \xe6\x97"), R"(cut \xe6\x97)");
}

TEST(Quoted, EscapesQuotesAndCutsLongText) {
  EXPECT_EQ(Quoted(R"(a"b\)"), R"("a\"b\\")");
  const std::string longest(300, 'x');
  EXPECT_EQ(Quoted(longest), '"' + longest + '"');
  EXPECT_EQ(Quoted(longest + "y"), '"' + longest + "\"...");
  EXPECT_EQ(Quoted(longest.substr(1) + "é"), '"' + longest.substr(1) + "\\xc3\"...");
}

TEST(Buffer, KeepsItsContentsAsItGrowsFromTheHeapIntoAMapping) {
  Dice dice(4);
  Buffer buffer;
  std::string model;
  while (model.size() < 12'000'000) {
    const std::string more = dice.Text(dice.Below(model.size() + 10));
    buffer.Append(AsBytes(more));
    model += more;
    if (dice.OneIn(4)) {
      model.resize(model.size() * 3 / 4);
      buffer.Resize(model.size());
    }
    ASSERT_TRUE(AsText(AsBytes(buffer)) == model) << model.size();
  }
  const Buffer moved = std::move(buffer);
  EXPECT_TRUE(AsText(AsBytes(moved)) == model);
}

}  // namespace
}  // namespace warmstore
