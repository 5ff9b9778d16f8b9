// Converts between the protocol's messages and the tensor library's types.
#pragma once

#include <string>

#include "tensor/box.h"
#include "tensor/dtype.h"
#include "warmstore_bundle.pb.h"

namespace warmstore {

// The dtype must be a known one. Check untrusted input with DTypeFromNumber.
inline DType DTypeOf(const v1::TensorInfo& info) { return static_cast<DType>(info.dtype()); }

inline Shape ShapeOf(const v1::TensorInfo& info) {
  return {info.shape().begin(), info.shape().end()};
}

inline v1::TensorInfo MakeTensorInfo(const std::string& name, DType dtype, const Shape& shape) {
  v1::TensorInfo info;
  info.set_name(name);
  info.set_dtype(static_cast<v1::DType>(dtype));
  info.mutable_shape()->Assign(shape.begin(), shape.end());
  return info;
}

inline Box FromProto(const v1::Box& box) {
  return {{box.start().begin(), box.start().end()}, {box.size().begin(), box.size().end()}};
}

inline v1::Box ToProto(const Box& box) {
  v1::Box message;
  message.mutable_start()->Assign(box.start.begin(), box.start.end());
  message.mutable_size()->Assign(box.size.begin(), box.size.end());
  return message;
}

// "NAME@STEP"
inline std::string RefOf(const v1::VersionInfo& version) {
  return version.name() + "@" + std::to_string(version.step());
}

}  // namespace warmstore
