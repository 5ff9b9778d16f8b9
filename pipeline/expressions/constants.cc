// constant and literal.

#include <algorithm>
#include <utility>

#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

// A small one is in the node itself, where it can be read without the request's payload.
Compiled Constant(Site& site) {
  const DType dtype = site.DTypeOf("dtype");
  const Shape shape(site.attribute("shape").ints.begin(), site.attribute("shape").ints.end());
  OrFail(CheckShape(shape));
  Compilation& compilation = site.compilation();
  Array array;
  if (const Attribute& own = site.attribute("bytes"); !own.texts.empty()) {
    array = Array::Decode(dtype, shape, AsBytes(own.texts[0]), nullptr);
  } else if (compilation.environment == nullptr) {
    return Compiled::Of({dtype, shape}, [](const Inputs&) { return Array(); });
  } else {
    const auto offset = static_cast<uint64_t>(site.Int("offset"));
    const auto size = static_cast<uint64_t>(site.Int("size"));
    if (offset > compilation.constants.size() || size > compilation.constants.size() - offset) {
      Refuse("its bytes lie past the end of the request's payload");
    }
    array = Array::Decode(dtype, shape, compilation.constants.subspan(offset, size),
                          compilation.constants_owner);
    site.AddToDigest(compilation.constants.subspan(offset, size));
    compilation.large_constants.push_back(array);
  }
  return {.constant = Operand{SpecOf(array), array}};
}

// Plain Python numbers: one, or with a shape a list of them.
Compiled Literal(Site& site) {
  const Attribute& value = site.attribute("value");
  const Shape shape(site.attribute("shape").ints.begin(), site.attribute("shape").ints.end());
  const Array exact = value.ints.empty()
                          ? Array::Decode(DType::kFloat64, shape, AsBytes(value.reals), nullptr)
                          : Array::Decode(DType::kInt64, shape, AsBytes(value.ints), nullptr);
  const bool is_narrow = std::ranges::all_of(
      value.ints, [](int64_t number) { return std::in_range<int32_t>(number); });
  const DType usual = value.ints.empty() ? DType::kFloat32
                      : is_narrow        ? DType::kInt32
                                         : DType::kInt64;
  return {.constant = Operand{{usual, shape}, Cast(exact, usual), exact}};
}

}  // namespace

std::vector<Op> ConstantOps() { return {{"constant", Constant}, {"literal", Literal}}; }

}  // namespace warmstore::pipeline
