#include "storage/spool.h"

#include <algorithm>

#include "tensor/crc32c.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

}  // namespace

absl::Status Spool::Append(Bytes bytes) {
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kChunkBytes - unspilled_.size());
    unspilled_.Append(bytes.first(size));
    bytes = bytes.subspan(size);
    if (unspilled_.size() < kChunkBytes) break;
    if (!file_) {
      WS_ASSIGN_OR_RETURN(file_, folder_.files().CreateScratch(folder_.ScratchFolder()));
    }
    WS_RETURN_IF_ERROR(file_->Append(AsBytes(unspilled_)));
    checksums_.push_back(Crc32c(AsBytes(unspilled_)));
    spilled_ += kChunkBytes;
    unspilled_.Resize(0);
  }
  return absl::OkStatus();
}

absl::Status Spool::Read(MutableBytes out) {
  while (!out.empty()) {
    if (unread_.empty() && chunks_read_ < checksums_.size()) {
      chunk_.Resize(kChunkBytes);
      WS_RETURN_IF_ERROR(ReadExactly(*file_, chunks_read_ * kChunkBytes, AsMutableBytes(chunk_)));
      unread_ = AsBytes(chunk_);
      if (Crc32c(unread_) != checksums_[chunks_read_++]) {
        return DataLoss("a scratch file fails its checksum");
      }
    } else if (unread_.empty()) {
      if (chunks_read_++ > checksums_.size()) return Internal("a spool was read past its end");
      unread_ = AsBytes(unspilled_);
    }
    const size_t size = std::min(out.size(), unread_.size());
    CopyBytes(unread_.first(size), out.data());
    unread_ = unread_.subspan(size);
    out = out.subspan(size);
  }
  return absl::OkStatus();
}

}  // namespace warmstore
