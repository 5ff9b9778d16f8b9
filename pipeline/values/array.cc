#include "pipeline/values/array.h"

#include <algorithm>
#include <vector>

#include "pipeline/values/numbers.h"

namespace warmstore::pipeline {
namespace {

uint32_t WidthOf(DType dtype) {
  if (dtype == DType::kString) return sizeof(std::string_view);
  if (dtype == DType::kInt64) return sizeof(int64_t);
  if (!IsFixedWidth(dtype) || IsPacked(dtype)) Refuse("a pipeline cannot hold {}", NameOf(dtype));
  return TraitsOf(dtype).bits / 8;
}

int64_t CountElements(const Shape& shape) {
  if (shape.size() > 1 || (shape.size() == 1 && (shape[0] < 0 || shape[0] > kMaxElements))) {
    OrFail(CheckShape(shape));
  }
  return Product(shape, 0);
}

std::shared_ptr<std::max_align_t[]> Allocate(size_t size, const Shape& shape) {
  if (size > kMaxArrayBytes) {
    Fail(ResourceExhausted("an array of shape {} takes {} bytes, over the limit of 1 GiB",
                           ToString(shape), size));
  }
  return std::make_shared_for_overwrite<std::max_align_t[]>(size / sizeof(std::max_align_t) + 1);
}

}  // namespace

Array::Array(DType dtype, Shape shape)
    : dtype_(dtype), width_(WidthOf(dtype)), size_(CountElements(shape)), shape_(std::move(shape)) {
  auto memory = Allocate(size_ * width_, shape_);
  data_ = reinterpret_cast<std::byte*>(memory.get());
  owner_ = std::move(memory);
}

Array Array::String(std::string_view text) {
  Array array;
  array.dtype_ = DType::kString;
  array.width_ = sizeof(std::string_view);
  array.size_ = 1;
  array.data_ = reinterpret_cast<std::byte*>(&text);
  array.OwnText();
  return array;
}

Array Array::Int64s(std::span<const int64_t> values) {
  Array array(DType::kInt64, {std::ssize(values)});
  CopyBytes(std::as_bytes(values), array.data_);
  return array;
}

Array Array::Decode(DType dtype, Shape shape, Bytes encoding, std::shared_ptr<const void> owner) {
  const int64_t count = CountElements(shape);
  const size_t fixed_size = count * (dtype == DType::kString ? sizeof(uint64_t) : WidthOf(dtype));
  if (dtype == DType::kString ? encoding.size() < fixed_size : encoding.size() != fixed_size) {
    Refuse("{} bytes do not make {} {}", encoding.size(), NameOf(dtype), ToString(shape));
  }
  if (dtype == DType::kString) {
    Array array(dtype, std::move(shape));
    const std::string_view text = AsText(encoding.subspan(fixed_size));
    uint64_t begin = 0;
    for (int64_t i = 0; i < count; ++i) {
      const auto end = LoadUnaligned<uint64_t>(&encoding[i * sizeof(uint64_t)]);
      if (end < begin || end > text.size()) Refuse("the end offsets of strings do not ascend");
      array.strings()[i] = text.substr(begin, end - begin);
      begin = end;
    }
    array.OwnText();
    return array;
  }
  Array array;
  array.dtype_ = dtype;
  array.width_ = WidthOf(dtype);
  array.size_ = count;
  array.shape_ = std::move(shape);
  array.data_ = const_cast<std::byte*>(encoding.data());
  array.owner_ = std::move(owner);
  array.is_borrowed_ = true;
  if (array.owner_ && reinterpret_cast<uintptr_t>(array.data_) % array.width_ == 0) return array;
  Array copy(dtype, array.shape_);
  copy.CopyFrom(array, 0, 0, count);
  return copy;
}

Array Array::View(Shape shape, int64_t first) const {
  Array view = *this;
  view.size_ = CountElements(shape);
  view.shape_ = std::move(shape);
  view.data_ = at(first);
  return view;
}

Array Array::Part(Shape shape, int64_t first) const {
  if (is_borrowed_ || 2 * Product(shape, 0) >= size_) return View(std::move(shape), first);
  Array copy(dtype_, std::move(shape));
  copy.CopyFrom(*this, first, 0, copy.size_);
  copy.OwnText();
  return copy;
}

void Array::OwnText() {
  if (!is_text()) return;
  size_t size = size_ * width_;
  for (const std::string_view text : strings()) size += text.size();
  auto memory = Allocate(size, shape_);
  auto* views = reinterpret_cast<std::string_view*>(memory.get());
  auto* next = reinterpret_cast<char*>(views + size_);
  for (const std::string_view text : strings()) {
    *views++ = {next, text.size()};
    next += text.copy(next, text.size());
  }
  data_ = reinterpret_cast<std::byte*>(memory.get());
  owner_ = std::move(memory);
}

uint64_t Array::EncodedSize() const {
  if (!is_text()) return bytes().size();
  uint64_t size = size_ * sizeof(uint64_t);
  for (const std::string_view text : strings()) size += text.size();
  return size;
}

absl::Status Array::EncodeTo(ByteSink& sink) const {
  if (!is_text()) return sink.Append(bytes());
  absl::InlinedVector<uint64_t, 8> ends;
  for (const std::string_view text : strings())
    ends.push_back((ends.empty() ? 0 : ends.back()) + text.size());
  WS_RETURN_IF_ERROR(sink.Append(AsBytes(ends)));
  for (const std::string_view text : strings()) WS_RETURN_IF_ERROR(sink.Append(AsBytes(text)));
  return absl::OkStatus();
}

int64_t Product(const Shape& shape, size_t begin, size_t end) {
  int64_t product = 1;
  for (size_t axis = begin; axis < std::min(end, shape.size()); ++axis) product *= shape[axis];
  return product;
}

Array Filled(const Shape& shape, const Array& value) {
  Array array(value.dtype(), shape);
  if (array.size() > 0) array.CopyFrom(value, 0, 0, 1);
  for (int64_t done = 1; done < array.size(); done *= 2) {
    array.CopyFrom(array, 0, done, std::min(done, array.size() - done));
  }
  return array;
}

Array ZeroOf(DType dtype) {
  if (dtype == DType::kString) return Array::String("");
  Array zero(dtype, {});
  std::fill_n(zero.at(0), zero.width(), std::byte{0});
  return zero;
}

std::vector<int64_t> ToInts(const Array& array) {
  if (!IsInteger(array.dtype()))
    Refuse("{} is given where integers are needed", NameOf(array.dtype()));
  const Array wide = Cast(array, DType::kInt64);
  return {wide.As<int64_t>().begin(), wide.As<int64_t>().end()};
}

int64_t ToInt(const Array& scalar) {
  if (scalar.rank() != 0)
    Refuse("shape {} is given where a scalar is needed", ToString(scalar.shape()));
  if (scalar.dtype() == DType::kInt32) return scalar.As<int32_t>()[0];
  return scalar.dtype() == DType::kInt64 ? scalar.As<int64_t>()[0] : ToInts(scalar)[0];
}

int CheckAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count)
    Refuse("there is no axis {} in a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

}  // namespace warmstore::pipeline
