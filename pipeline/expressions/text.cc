// Ops that read strings.

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "pipeline/records/features.h"
#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

// Without a separator, runs of white space separate, and no piece is empty.
void AppendPieces(std::string_view text, std::string_view separator,
                  std::vector<std::string_view>& pieces) {
  constexpr std::string_view kBlanks = " \t\n\v\f\r";
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(
        separator.empty() ? text.find_first_of(kBlanks, start) : text.find(separator, start),
        text.size());
    if (end > start || !separator.empty()) pieces.push_back(text.substr(start, end - start));
    start = end + std::max<size_t>(separator.size(), 1);
  }
}

const PartialShape& ShapeOfStrings(Site& site) {
  const PartialShape& shape = site.OfDType(0, DType::kString).shape;
  if (!shape || shape->size() > 1)
    Refuse("it takes a scalar or a vector, not {}", site.spec(0).Describe());
  return shape;
}

// A scalar gives a vector, and a vector a ragged matrix.
Compiled Split(Site& site) {
  const PartialShape& shape = ShapeOfStrings(site);
  Spec spec{DType::kString, shape, shape->empty() ? Kind::kDense : Kind::kRagged,
            static_cast<int>(shape->size())};
  spec.shape->push_back(kUnknownLength);
  return Compiled::Of(spec, [separator = site.Text("separator")](const Inputs& in) {
    std::vector<std::string_view> pieces;
    std::vector<int64_t> splits = {0};
    for (const std::string_view text : in[0].strings()) {
      AppendPieces(text, separator, pieces);
      splits.push_back(std::ssize(pieces));
    }
    Array values(DType::kString, {std::ssize(pieces)});
    std::ranges::copy(pieces, values.strings().begin());
    values.OwnText();
    return in[0].rank() == 0 ? Leaf(values) : Leaf(values, {Array::Int64s(splits)});
  });
}

// For an op that turns each value of a dense, sparse or ragged leaf into another.
template <typename Convert>
Compiled ValueByValue(Spec spec, DType dtype, Convert convert) {
  if (spec.kind == Kind::kDataset) Refuse("it takes a tensor, not a dataset");
  spec.dtype = dtype;
  return Compiled::Of(spec, [convert = std::move(convert)](const Inputs& in) {
    Leaf leaf = in.leaf(0);
    leaf.values = convert(leaf.values);
    return leaf;
  });
}

template <typename T>
T ParseNumber(std::string_view given, DType dtype) {
  const auto stripped = absl::StripAsciiWhitespace({given.data(), given.size()});
  std::string_view text(stripped.data(), stripped.size());
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole = end == text.data() + text.size();
  if constexpr (std::is_floating_point_v<T>) {
    // As in TensorFlow, it becomes zero or infinite.
    if (is_whole && error == std::errc::result_out_of_range)
      return static_cast<T>(std::strtod(std::string(text).c_str(), nullptr));
  }
  if (error != std::errc() || !is_whole)
    Refuse("{} is not a valid {}", Quoted(given), NameOf(dtype));
  return number;
}

Compiled ToNumber(Site& site) {
  const DType dtype = site.DTypeOf("dtype");
  if (site.spec(0).dtype != DType::kString || !IsReal(dtype)) {
    Refuse("it turns strings into real numbers, not {} into {}", site.spec(0).Describe(),
           NameOf(dtype));
  }
  return ValueByValue(site.spec(0), dtype, [dtype, wide = ComputedAs(dtype)](const Array& strings) {
    const Array numbers(wide, strings.shape());
    WithType(wide, [&]<typename T>(T) {
      for (int64_t i = 0; i < numbers.size(); ++i)
        numbers.As<T>()[i] = ParseNumber<T>(strings.strings()[i], dtype);
    });
    return Cast(numbers, dtype);
  });
}

Compiled DecodeRaw(Site& site) {
  Spec spec{site.DTypeOf("dtype"), site.OfDType(0, DType::kString).shape};
  if (spec.dtype == DType::kString) Refuse("it makes numbers, not strings");
  if (spec.shape) spec.shape->push_back(kUnknownLength);
  const bool swaps = site.Int("little_endian", 1) == 0;
  return Compiled::Of(spec, [dtype = spec.dtype, swaps](const Inputs& in) {
    const size_t width = TraitsOf(dtype).bits / 8;
    const size_t size = in[0].size() == 0 ? 0 : in[0].strings()[0].size();
    if (size % width != 0) Refuse("{} bytes are no whole number of {}", size, NameOf(dtype));
    Shape shape = in[0].shape();
    shape.push_back(static_cast<int64_t>(size / width));
    Array result(dtype, shape);
    for (int64_t i = 0; i < in[0].size(); ++i) {
      const std::string_view text = in[0].strings()[i];
      if (text.size() != size)
        Refuse("its strings have {} and {} bytes, and must have as many", size, text.size());
      CopyBytes(AsBytes(text), result.at(i * shape.back()));
    }
    const size_t part = TraitsOf(dtype).kind == NumberKind::kComplex ? width / 2 : width;
    for (std::byte* at = result.at(0); swaps && at != result.at(result.size()); at += part)
      std::reverse(at, at + part);
    return result;
  });
}

Compiled ParseExample(Site& site) {
  const PartialShape& shape = ShapeOfStrings(site);
  const auto features = std::make_shared<const Features>(site);
  return {features->SpecsFor(*shape),
          [features](const Inputs& in, Leaf* out) { features->Parse(in[0], ReadExample, out); }};
}

// A token that is not there gets a bucket by its hash, as in TensorFlow's tables.
Compiled Lookup(Site& site) {
  Environment* const environment = site.compilation().environment;
  if (environment == nullptr) return ValueByValue(site.spec(0), DType::kInt64, std::identity());
  const StoredLookup table = environment->OpenVocabulary(site.Text("ref"), site.Text("name"));
  site.AddSource(
      fmt::format("the vocabulary {} of {}", Quoted(site.Text("name")), Quoted(site.Text("ref"))),
      table.stamp);
  if (table.token_dtype == DType::kString ? site.spec(0).dtype != DType::kString
                                          : !IsInteger(site.spec(0).dtype)) {
    Refuse("the vocabulary is of {}, and is given {}", NameOf(table.token_dtype),
           site.spec(0).Describe());
  }
  const int64_t buckets = site.Int("num_oov_buckets", table.oov_buckets);
  if (buckets < 0) Refuse("num_oov_buckets is negative");
  return ValueByValue(site.spec(0), DType::kInt64,
                      [=, unknown = site.Int("default_value", -1)](const Array& given) {
                        const Array tokens = Cast(given, table.token_dtype);
                        Array result(DType::kInt64, tokens.shape());
                        const std::span<int64_t> ids = result.As<int64_t>();
                        table.find(tokens, ids);
                        for (size_t i = 0; i < ids.size(); ++i) {
                          if (ids[i] < 0 && buckets > 0) {
                            const uint64_t hash =
                                tokens.is_text() ? environment->Fingerprint(tokens.strings()[i])
                                                 : environment->Fingerprint(
                                                       std::to_string(tokens.As<int64_t>()[i]));
                            ids[i] = table.size + static_cast<int64_t>(hash % buckets);
                          }
                          ids[i] = ids[i] < 0 ? unknown : table.leading_rows + ids[i];
                        }
                        return result;
                      });
}

}  // namespace

std::vector<Op> TextOps() {
  return {{"split", Split},
          {"to_number", ToNumber},
          {"decode_raw", DecodeRaw},
          {"parse_example", ParseExample},
          {"lookup", Lookup}};
}

}  // namespace warmstore::pipeline
