#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "pipeline/values/failure.h"
#include "tensor/box.h"
#include "tensor/bytes.h"
#include "tensor/dtype.h"
#include "tensor/sinks.h"

namespace warmstore::pipeline {

inline constexpr size_t kMaxArrayBytes = size_t{1} << 30;

// A dense tensor, which does not change once it is filled. Copies share its memory.
//
// A string element is a std::string_view, so that moving elements about is the same
// for every dtype. Whoever fills an array with views calls OwnText.
class Array {
 public:
  Array() = default;
  // Not initialised. Fails with RESOURCE_EXHAUSTED past kMaxArrayBytes.
  Array(DType dtype, Shape shape);

  static Array String(std::string_view text);
  static Array Int64s(std::span<const int64_t> values);
  static Array Int64(int64_t value) { return Int64s({&value, 1}).View({}); }
  // Takes elements as warmstore.v1.DType encodes them, and keeps `owner` for them.
  static Array Decode(DType dtype, Shape shape, Bytes encoding, std::shared_ptr<const void> owner);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  size_t width() const { return width_; }
  bool is_text() const { return dtype_ == DType::kString; }

  std::byte* at(int64_t element) const { return data_ + element * width_; }
  Bytes bytes() const { return {data_, size_ * width()}; }
  template <typename T>
  std::span<T> As() const {
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(size_)};
  }
  std::span<std::string_view> strings() const { return As<std::string_view>(); }

  // Elements from `first` on, in another shape.
  Array View(Shape shape, int64_t first = 0) const;
  // The same, but a copy if a view would keep more memory alive than it is counted for.
  Array Part(Shape shape, int64_t first) const;
  void CopyFrom(const Array& source, int64_t from, int64_t to, int64_t count) const {
    CopyBytes({source.at(from), count * width()}, at(to));
  }
  // Copies the text that its views point to. Does nothing to numbers.
  void OwnText();
  Array WithOwnText() && {
    OwnText();
    return std::move(*this);
  }

  uint64_t EncodedSize() const;
  absl::Status EncodeTo(ByteSink& sink) const;

 private:
  DType dtype_ = DType::kBool;
  bool is_borrowed_ = false;  // Its memory lasts as long as the pipeline anyway.
  uint32_t width_ = 1;
  int64_t size_ = 0;
  Shape shape_;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// The product of the lengths from axis `begin` up to `end`.
int64_t Product(const Shape& shape, size_t begin, size_t end = kMaxRank + 1);

// An array of `shape` whose every element is the scalar `value`. Its text is not owned.
Array Filled(const Shape& shape, const Array& value);
// Zero, false or the empty string.
Array ZeroOf(DType dtype);

// The elements of an array of any integer dtype.
std::vector<int64_t> ToInts(const Array& array);
int64_t ToInt(const Array& scalar);

// Counts a negative axis from the end. Fails if there is no such axis.
int CheckAxis(int64_t axis, size_t rank);

}  // namespace warmstore::pipeline
