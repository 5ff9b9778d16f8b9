// Tensors in the client's memory.
#pragma once

#include <string>

#include "tensor/buffer.h"
#include "tensor/string_column.h"
#include "tensor/tensor_source.h"

namespace warmstore {

// A tensor that has been read.
struct Tensor {
  // The elements of a fixed-width tensor, in row-major order.
  template <typename T>
  std::span<const T> As() const {
    return data.As<T>();
  }
  // The elements of a string or variant tensor.
  absl::StatusOr<StringColumn> Strings() const {
    return StringColumn::Decode(AsBytes(data), NumElements(shape));
  }

  DType dtype;
  Shape shape;
  Buffer data;
};

// These borrow their contents until the save returns.
inline SliceSource SliceOf(Box box, Bytes contents) {
  return {std::move(box), contents.size(),
          [contents](ByteSink& sink) { return sink.Append(contents); }};
}

inline SliceSource SliceOf(Box box, const StringColumn& strings) {
  return {std::move(box), strings.encoded_size(), [&strings](ByteSink& sink) {
            WS_RETURN_IF_ERROR(sink.Append(AsBytes(strings.ends())));
            return sink.Append(strings.bytes());
          }};
}

inline TensorSource WholeTensor(std::string name, DType dtype, const Shape& shape, Bytes contents) {
  return {std::move(name), dtype, shape, {SliceOf(Box::Whole(shape), contents)}};
}

}  // namespace warmstore
