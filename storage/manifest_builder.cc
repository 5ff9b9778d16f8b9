#include "storage/manifest_builder.h"

#include "proto/conversions.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr size_t kMaxMetadataBytes = size_t{1} << 20;

}  // namespace

absl::Status CheckManifestSize(size_t bytes) {
  if (bytes <= size_t{256} << 20) return absl::OkStatus();
  return InvalidArgument("describing the tensors and slices takes over the limit of 256 MiB");
}

absl::Status ManifestBuilder::SetMetadata(const Metadata& metadata) {
  stored::Manifest sized;
  *sized.mutable_metadata() = metadata;
  if (sized.ByteSizeLong() > kMaxMetadataBytes) {
    return InvalidArgument("the metadata takes {} bytes, over the limit of 1 MiB",
                           sized.ByteSizeLong());
  }
  manifest_.mutable_metadata()->swap(*sized.mutable_metadata());
  return absl::OkStatus();
}

absl::Status ManifestBuilder::Add(stored::Tensor tensor) {
  const v1::TensorInfo& info = tensor.info();
  if (const absl::Status status = Complete(tensor); !status.ok()) {
    return Annotate(status, Quoted(info.name()));
  }
  if (!positions_.try_emplace({info.kind(), info.name()}, manifest_.tensors_size()).second) {
    return InvalidArgument("two tensors are named {}", Quoted(info.name()));
  }
  manifest_bytes_ += tensor.ByteSizeLong();
  WS_RETURN_IF_ERROR(CheckManifestSize(manifest_bytes_));

  v1::VersionInfo& version = *manifest_.mutable_version();
  if (info.kind() == v1::KIND_ARRAY) version.set_num_tensors(version.num_tensors() + 1);
  if (info.alias_of().empty()) version.set_byte_size(version.byte_size() + info.byte_size());
  *manifest_.add_tensors() = std::move(tensor);
  return absl::OkStatus();
}

absl::Status ManifestBuilder::Complete(stored::Tensor& tensor) const {
  v1::TensorInfo& info = *tensor.mutable_info();
  if (!info.alias_of().empty()) {
    const auto position =
        positions_.find(std::pair<int, std::string>(info.kind(), info.alias_of()));
    if (position == positions_.end()) {
      return InvalidArgument("it is tied to {}, which is not declared before it",
                             Quoted(info.alias_of()));
    }
    const v1::TensorInfo& original = manifest_.tensors(position->second).info();
    if (original.dtype() != info.dtype() || ShapeOf(original) != ShapeOf(info)) {
      return InvalidArgument("it is tied to {}, which has another dtype or shape",
                             Quoted(info.alias_of()));
    }
    if (!original.alias_of().empty()) info.set_alias_of(original.alias_of());
    info.set_byte_size(original.byte_size());
    info.set_num_slices(original.num_slices());
    return absl::OkStatus();
  }
  std::vector<Box> boxes;
  uint64_t byte_size = 0;
  for (const stored::Slice& slice : tensor.slices()) {
    boxes.push_back(FromProto(slice.box()));
    byte_size += slice.segment().size();
  }
  info.set_byte_size(byte_size);
  info.set_num_slices(boxes.size());
  return CheckTiling(boxes, ShapeOf(info));
}

}  // namespace warmstore
