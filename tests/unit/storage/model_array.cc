#include "tests/unit/storage/model_array.h"

#include "tensor/bytes.h"

namespace warmstore {
namespace {

std::string Pick(const ModelArray& array, const std::vector<int64_t>& indices) {
  const char* const data = array.encoding.data();
  const int64_t bits = TraitsOf(array.dtype).bits;
  std::string picked;
  if (bits == 0) {
    const char* const all_text = data + 8 * NumElements(array.shape);
    std::string text;
    for (const int64_t index : indices) {
      const uint64_t begin = index == 0 ? 0 : LoadUnaligned<uint64_t>(data + 8 * (index - 1));
      text.append(all_text + begin, LoadUnaligned<uint64_t>(data + 8 * index) - begin);
      AppendLittleEndian<uint64_t>(text.size(), picked);
    }
    return picked + text;
  }
  // Bit-packed elements are selected in fours, which fill whole bytes.
  const int64_t grain = array.grain();
  for (size_t i = 0; i < indices.size(); i += grain) {
    picked.append(data + indices[i] * bits / 8, grain * bits / 8);
  }
  return picked;
}

}  // namespace

ModelArray ModelArray::Random(DType dtype, const Shape& shape, Dice& dice) {
  const int64_t count = NumElements(shape);
  if (IsFixedWidth(dtype)) return {dtype, shape, dice.Text(count * TraitsOf(dtype).bits / 8)};
  std::string ends;
  uint64_t end = 0;
  for (int64_t i = 0; i < count; ++i) {
    end += dice.Below(dice.OneIn(200) ? 20'000 : 8);
    AppendLittleEndian(end, ends);
  }
  return {dtype, shape, ends + dice.Text(end)};
}

std::string ModelArray::Select(const Box& box) const { return Pick(*this, IndicesOf(box, shape)); }

std::string ModelArray::Gather(const std::vector<int64_t>& rows) const {
  const int64_t width = NumElements(Box::Whole(shape).WithinRow().size);
  std::vector<int64_t> indices;
  for (const int64_t row : rows) {
    for (int64_t i = 0; i < width; ++i) indices.push_back(row * width + i);
  }
  return Pick(*this, indices);
}

}  // namespace warmstore
