#include "storage/upload.h"

#include "proto/conversions.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr size_t kLongestName = 4096;
constexpr uint64_t kLargestSlice = uint64_t{1} << 44;

absl::Status CheckKind(const v1::TensorInfo& info) {
  const bool is_vector = info.shape_size() == 1;
  switch (info.kind()) {
    case v1::KIND_ARRAY:
      return absl::OkStatus();
    case v1::KIND_VOCABULARY:
      if (info.layout().leading_rows() < 0 || info.layout().oov_buckets() < 0 ||
          info.layout().leading_rows() > kMaxElements ||
          info.layout().oov_buckets() > kMaxElements) {
        return InvalidArgument("leading_rows and oov_buckets must be counts of rows");
      }
      if (is_vector && (info.dtype() == v1::DTYPE_STRING || info.dtype() == v1::DTYPE_INT64)) {
        return absl::OkStatus();
      }
      return InvalidArgument("a vocabulary must be a vector of strings or of int64");
    case v1::KIND_TOKEN_MEANINGS:
      return absl::OkStatus();
    case v1::KIND_FILE:
      if (info.name().empty() || info.name().starts_with('.') ||
          info.name().find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
        return InvalidArgument("a file's name cannot be empty, start with a dot or hold a slash");
      }
      [[fallthrough]];
    default:
      if (!v1::TensorKind_IsValid(info.kind())) {
        return InvalidArgument("kind {} is unknown", static_cast<int>(info.kind()));
      }
      if (is_vector && info.dtype() == v1::DTYPE_UINT8) return absl::OkStatus();
      return InvalidArgument("{} must be a vector of uint8", v1::TensorKind_Name(info.kind()));
  }
}

}  // namespace

Upload::Upload(Backend& backend) : Upload(backend, RandomId()) {}

Upload::Upload(Backend& backend, const std::string& file_id)
    : pin_(backend.KeepNew(file_id)), file_(backend, file_id) {}

absl::StatusOr<stored::Tensor> Upload::Declare(const v1::TensorDeclaration& declaration,
                                               Router route) {
  stored::Tensor tensor;
  *tensor.mutable_info() = declaration.info();
  const absl::Status status = DeclareSlices(declaration, route, tensor);
  if (!status.ok()) return Annotate(status, Quoted(declaration.info().name()));
  return tensor;
}

absl::Status Upload::DeclareSlices(const v1::TensorDeclaration& declaration, Router route,
                                   stored::Tensor& tensor) {
  const v1::TensorInfo& info = declaration.info();
  if (info.name().size() > kLongestName) {
    return InvalidArgument("the name is over the limit of {} bytes", kLongestName);
  }
  WS_RETURN_IF_ERROR(DTypeFromNumber(info.dtype()).status());
  const Shape shape = ShapeOf(info);
  WS_RETURN_IF_ERROR(CheckShape(shape));
  WS_RETURN_IF_ERROR(CheckKind(info));
  if (!info.alias_of().empty()) {
    return declaration.slices().empty() ? absl::OkStatus()
                                        : InvalidArgument("an alias cannot have slices");
  }
  if (declaration.slices().empty()) return DeclareSlice(Box::Whole(shape), 0, route, tensor);
  for (const v1::Slice& slice : declaration.slices()) {
    const Box box = slice.has_box() ? FromProto(slice.box()) : Box::Whole(shape);
    WS_RETURN_IF_ERROR(CheckWithin(box, shape));
    WS_RETURN_IF_ERROR(DeclareSlice(box, slice.byte_size(), route, tensor));
  }
  return absl::OkStatus();
}

absl::Status Upload::DeclareSlice(const Box& box, uint64_t declared_size, Router route,
                                  stored::Tensor& tensor) {
  const DType dtype = DTypeOf(tensor.info());
  const auto count = static_cast<uint64_t>(NumElements(box.size));
  AwaitedSlice awaited{tensor.info().name(), declared_size};
  if (IsFixedWidth(dtype) || count == 0) {
    WS_ASSIGN_OR_RETURN(awaited.remaining, ByteSize(dtype, NumElements(box.size)));
    if (declared_size != 0 && declared_size != awaited.remaining) {
      return InvalidArgument("{} {} takes {} bytes, not {}", NameOf(dtype), ToString(box.size),
                             awaited.remaining, declared_size);
    }
  } else if (declared_size < count * sizeof(uint64_t)) {
    return InvalidArgument("a byte_size of {} is too small for {} strings", declared_size, count);
  } else {
    awaited.string_ends.emplace(count, declared_size);
  }
  if (awaited.remaining > kLargestSlice)
    return InvalidArgument("a slice is over the limit of 16 TiB");
  if (IsPacked(dtype) && box.size != ShapeOf(tensor.info())) {
    // Otherwise a slice's rows would start inside bytes of the whole.
    for (const int64_t edge : {box.start.back(), box.size.back()}) {
      WS_RETURN_IF_ERROR(ByteSize(dtype, edge).status());
    }
  }
  if (count == 0) return absl::OkStatus();
  awaited.route = route(box);
  if (awaited.route.is_stored) {
    stored::Slice& slice = *tensor.add_slices();
    *slice.mutable_box() = ToProto(box);
    *slice.mutable_segment() = file_.Reserve(awaited.remaining);
  }
  awaited_.push_back(std::move(awaited));
  return absl::OkStatus();
}

absl::Status Upload::Append(Bytes bytes) {
  while (!bytes.empty()) {
    if (awaited_.empty()) {
      return InvalidArgument("more bytes were sent than the declared shapes and dtypes take");
    }
    AwaitedSlice& slice = awaited_.front();
    const Bytes part = bytes.first(std::min(bytes.size(), slice.remaining));
    if (slice.string_ends) {
      WS_RETURN_IF_ERROR(Annotate(slice.string_ends->Check(part), Quoted(slice.tensor)));
    }
    if (slice.route.observe) slice.route.observe(part);
    if (slice.route.is_stored) WS_RETURN_IF_ERROR(file_.Append(part));
    bytes = bytes.subspan(part.size());
    slice.remaining -= part.size();
    if (slice.remaining == 0) awaited_.pop_front();
  }
  return absl::OkStatus();
}

absl::StatusOr<stored::Tensor> Upload::Put(const v1::TensorInfo& info,
                                           std::initializer_list<Bytes> parts) {
  WS_RETURN_IF_ERROR(CheckNothingAwaited());
  v1::TensorDeclaration declaration;
  *declaration.mutable_info() = info;
  uint64_t size = 0;
  for (const Bytes part : parts) size += part.size();
  declaration.add_slices()->set_byte_size(size);
  WS_ASSIGN_OR_RETURN(stored::Tensor tensor, Declare(declaration));
  for (const Bytes part : parts) WS_RETURN_IF_ERROR(Append(part));
  return tensor;
}

absl::Status Upload::Finish() {
  WS_RETURN_IF_ERROR(CheckNothingAwaited());
  return file_.Finish();
}

absl::Status Upload::CheckNothingAwaited() const {
  if (awaited_.empty()) return absl::OkStatus();
  return InvalidArgument("{}: {} fewer bytes were sent than its shape and dtype take",
                         Quoted(awaited_.front().tensor), awaited_.front().remaining);
}

}  // namespace warmstore
