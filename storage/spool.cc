#include "storage/spool.h"

#include <algorithm>

#include "tensor/crc32c.h"
#include "tensor/errors.h"

namespace warmstore {

absl::Status Spool::Append(Bytes bytes) {
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), chunk_bytes_ - unspilled_.size());
    unspilled_.Append(bytes.first(size));
    bytes = bytes.subspan(size);
    if (unspilled_.size() == chunk_bytes_) WS_RETURN_IF_ERROR(Spill());
  }
  return absl::OkStatus();
}

absl::Status Spool::Read(MutableBytes out) {
  while (!out.empty()) {
    if (unread_.empty()) WS_RETURN_IF_ERROR(LoadNextChunk());
    const size_t size = std::min(out.size(), unread_.size());
    CopyBytes(unread_.first(size), out.data());
    unread_ = unread_.subspan(size);
    out = out.subspan(size);
  }
  return absl::OkStatus();
}

absl::Status Spool::Spill() {
  if (!scratch_->file) {
    const StoreFolder& folder = scratch_->folder;
    WS_ASSIGN_OR_RETURN(scratch_->file, folder.files().CreateScratch(folder.ScratchFolder()));
  }
  WS_RETURN_IF_ERROR(scratch_->file->Append(AsBytes(unspilled_)));
  spilled_.push_back({scratch_->size, Crc32c(AsBytes(unspilled_))});
  scratch_->size += chunk_bytes_;
  unspilled_.Resize(0);
  return absl::OkStatus();
}

absl::Status Spool::LoadNextChunk() {
  const size_t next = chunks_read_++;
  if (next > spilled_.size()) return Internal("a spool was read past its end");
  if (next == spilled_.size()) {
    unread_ = AsBytes(unspilled_);
    return absl::OkStatus();
  }
  loaded_.Resize(chunk_bytes_);
  WS_RETURN_IF_ERROR(ReadExactly(*scratch_->file, spilled_[next].offset, AsMutableBytes(loaded_)));
  unread_ = AsBytes(loaded_);
  if (Crc32c(unread_) == spilled_[next].checksum) return absl::OkStatus();
  return DataLoss("a scratch file fails its checksum");
}

}  // namespace warmstore
