#include "io/bulk_writer.h"

#include <sys/mman.h>

namespace warmstore {

absl::StatusOr<MutableBytes> BulkWriter::Extend(size_t size) {
  if (size > kMaxLoanBytes) return Internal("{} bytes are too many to lend at once", size);
  if (filled_ >= kWriteBytes) {
    const Stage& full = *filling_;
    WS_RETURN_IF_ERROR(file_->AppendBulk({full.data(), kWriteBytes}));
    filling_ = &NextStage();
    filled_ -= kWriteBytes;
    CopyBytes({full.data() + kWriteBytes, filled_}, filling_->data());
  }
  filled_ += size;
  return MutableBytes(filling_->data() + filled_ - size, size);
}

absl::StatusOr<std::unique_ptr<File>> BulkWriter::Finish() && {
  WS_RETURN_IF_ERROR(file_->Append({filling_->data(), filled_}));
  return std::move(file_);
}

BulkWriter::Stage& BulkWriter::NextStage() {
  if (later_) {
    first_.reset();
  } else {
    later_ = std::make_unique_for_overwrite<HugePage>();
    madvise(later_.get(), sizeof(HugePage), MADV_HUGEPAGE);
  }
  return later_->stages[filling_ == later_->stages.data() ? 1 : 0];
}

}  // namespace warmstore
