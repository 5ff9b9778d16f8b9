#include "storage/version_reader.h"

#include "storage/near_names.h"

namespace warmstore {
namespace {

constexpr size_t kMaxOpenFiles = 64;

std::string_view NounFor(v1::TensorKind kind) {
  if (kind == v1::KIND_VOCABULARY) return "vocabulary";
  return kind == v1::KIND_FILE ? "attached file" : "tensor";
}

}  // namespace

absl::StatusOr<stored::Manifest> VersionReader::ToManifest() {
  stored::Manifest manifest;
  *manifest.mutable_version() = info_;
  WS_ASSIGN_OR_RETURN(*manifest.mutable_metadata(), ReadMetadata());
  WS_ASSIGN_OR_RETURN(auto records, ListTensors());
  for (stored::TensorRecord& record : records) {
    stored::Tensor& tensor = *manifest.add_tensors();
    *tensor.mutable_info() = record.info();
    if (!record.info().alias_of().empty()) continue;
    WS_ASSIGN_OR_RETURN(auto slices, FindSlices(record, 0, INT64_MAX));
    for (stored::Slice& slice : slices) *tensor.add_slices() = std::move(slice);
    tensor.mutable_patches()->Swap(record.mutable_patches());
  }
  return manifest;
}

absl::StatusOr<stored::TensorRecord> VersionReader::FindTensor(const std::string& name,
                                                               v1::TensorKind kind) {
  WS_ASSIGN_OR_RETURN(auto found, catalog_.FindTensor(info_.id(), kind, name));
  if (found) return *std::move(found);
  WS_ASSIGN_OR_RETURN(const auto tensors, ListTensors());
  std::vector<std::string> names;
  for (const stored::TensorRecord& tensor : tensors) {
    if (tensor.info().kind() == kind) names.push_back(tensor.info().name());
  }
  return NotFound("{} has no {} named {}{}", ref(), NounFor(kind), Quoted(name),
                  SuggestNearNames(name, names));
}

absl::StatusOr<SegmentReader> VersionReader::OpenSegment(const stored::Segment& segment,
                                                         uint64_t window_bytes) {
  auto file = open_files_.find(segment.file_id());
  if (file == open_files_.end()) {
    if (open_files_.size() == kMaxOpenFiles) open_files_.clear();
    WS_ASSIGN_OR_RETURN(auto opened, DataFile::Open(backend_, segment.file_id()));
    file = open_files_.emplace(segment.file_id(), std::move(opened)).first;
  }
  const std::shared_ptr<const DataFile>& data = file->second;
  WS_ASSIGN_OR_RETURN(const uint64_t position,
                      data->Locate({segment.offset(), StoredSize(segment)}));
  return SegmentReader(
      {{data, &data->file()}, data->id(), position, segment.size(), segment.block_size()},
      window_bytes);
}

}  // namespace warmstore
