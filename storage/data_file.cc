#include "storage/data_file.h"

#include <algorithm>

#include "storage/backend.h"
#include "storage/sealed_record.h"
#include "tensor/crc32c.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr uint32_t kBlockSize = 16 << 10;

}  // namespace

uint64_t StoredSize(const stored::Segment& segment) {
  const uint64_t blocks = (segment.size() + segment.block_size() - 1) / segment.block_size();
  return segment.size() + blocks * sizeof(uint32_t);
}

uint64_t Unite(Extents& extents) {
  std::ranges::sort(extents, {}, &Extent::offset);
  Extents united;
  uint64_t total = 0;
  for (const Extent& extent : extents) {
    if (united.empty() || extent.offset > united.back().offset + united.back().size) {
      united.push_back({extent.offset, 0});
    }
    Extent& last = united.back();
    const uint64_t size = std::max(last.size, extent.offset + extent.size - last.offset);
    total += size - last.size;
    last.size = size;
  }
  extents = std::move(united);
  return total;
}

absl::StatusOr<std::shared_ptr<const DataFile>> DataFile::Open(Backend& backend,
                                                               const std::string& file_id) {
  auto data_file = std::make_shared<DataFile>();
  absl::StatusOr<std::unique_ptr<File>> file = backend.OpenData(file_id);
  if (absl::IsNotFound(file.status())) return DataLoss("data file {} is missing", Hex(file_id));
  WS_ASSIGN_OR_RETURN(data_file->file_, std::move(file));

  stored::DataFileHeader header;
  absl::StatusOr<uint64_t> header_size = Unseal(kDataFileMagic, data_file->file(), header);
  if (absl::IsDataLoss(header_size.status()) && data_file->file().ForgetCopies())
    header_size = Unseal(kDataFileMagic, data_file->file(), header);
  if (!header_size.ok()) return Annotate(header_size.status(), "data file " + Hex(file_id));
  if (header.file_id() != file_id) {
    return DataLoss("data file {} has been replaced by {}", Hex(file_id), Hex(header.file_id()));
  }
  data_file->file_id_ = file_id;
  uint64_t position = *header_size;
  for (const stored::DataFileHeader::Extent& kept : header.kept()) {
    data_file->extents_.push_back({kept.offset(), kept.size(), position});
    position += kept.size();
  }
  if (header.kept().empty()) data_file->extents_.push_back({0, UINT64_MAX, position});
  return data_file;
}

absl::StatusOr<uint64_t> DataFile::Locate(Extent extent) const {
  auto placed = std::ranges::upper_bound(extents_, extent.offset, {}, &Placed::offset);
  if (placed != extents_.begin()) {
    --placed;
    const uint64_t skipped = extent.offset - placed->offset;
    if (skipped + extent.size <= placed->size) return placed->position + skipped;
  }
  return DataLoss("data file {} lacks the segment at {}", Hex(file_id_), extent.offset);
}

absl::StatusOr<uint64_t> DataFile::ContentSize() const {
  WS_ASSIGN_OR_RETURN(const uint64_t size, file_->Size());
  return size - extents_.front().position;
}

DataFileWriter::DataFileWriter(Backend& backend, std::string file_id)
    : backend_(backend), file_id_(std::move(file_id)) {}

stored::Segment DataFileWriter::Reserve(uint64_t size) {
  stored::Segment segment;
  segment.set_file_id(file_id_);
  segment.set_offset(next_offset_);
  segment.set_size(size);
  segment.set_block_size(kBlockSize);
  next_offset_ += StoredSize(segment);
  pending_sizes_.push_back(size);
  return segment;
}

absl::Status DataFileWriter::Append(Bytes bytes) {
  if (!file_) WS_RETURN_IF_ERROR(Open());
  while (!bytes.empty()) {
    const uint64_t block_bytes_done = segment_bytes_done_ % kBlockSize;
    const Bytes part = bytes.first(std::min({bytes.size(), kBlockSize - block_bytes_done,
                                             pending_sizes_.front() - segment_bytes_done_}));
    if (block_bytes_done == 0) checksums_.push_back(0);
    checksums_.back() = Crc32c(part, checksums_.back());
    WS_RETURN_IF_ERROR(file_->Append(part));
    bytes = bytes.subspan(part.size());
    segment_bytes_done_ += part.size();
    if (segment_bytes_done_ == pending_sizes_.front()) {
      WS_RETURN_IF_ERROR(file_->Append(AsBytes(checksums_)));
      checksums_.clear();
      pending_sizes_.pop_front();
      segment_bytes_done_ = 0;
    }
  }
  return absl::OkStatus();
}

absl::Status DataFileWriter::Finish() {
  if (next_offset_ == 0) return absl::OkStatus();
  if (!file_) return Internal("data file {} is not being written", Hex(file_id_));
  WS_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, std::move(*file_).Finish());
  file_.reset();
  return backend_.FinishData(*file);
}

absl::Status DataFileWriter::Open() {
  WS_ASSIGN_OR_RETURN(std::unique_ptr<File> file, backend_.CreateData(file_id_));
  stored::DataFileHeader header;
  header.set_file_id(file_id_);
  return file_.emplace(std::move(file)).Append(AsBytes(Seal(kDataFileMagic, header)));
}

}  // namespace warmstore
