#include "io/bulk_writer.h"

#include "tensor/memory_budget.h"

namespace warmstore {
namespace {

// Two stages make one huge page, which a disk takes far faster than many small ones.
constexpr size_t kStageBytes = size_t{1} << 20;
constexpr size_t kWriteBytes = kStageBytes - kMaxLoanBytes;

}  // namespace

absl::StatusOr<MutableBytes> BulkWriter::Extend(size_t size) {
  if (size > kMaxLoanBytes) return Internal("{} bytes are too many to lend at once", size);
  if (filled_ >= kWriteBytes) {
    // A call pays for this with its transfer. To wait here could fail every rank of a save.
    const MemoryAccount::Use unpaid(nullptr, nullptr);
    stages_.Resize(2 * kStageBytes);
    const std::byte* full = stages_.data() + stage_;
    WS_RETURN_IF_ERROR(file_->AppendBulk({full, kWriteBytes}));
    stage_ ^= kStageBytes;
    filled_ -= kWriteBytes;
    CopyBytes({full + kWriteBytes, filled_}, stages_.data() + stage_);
  }
  filled_ += size;
  if (stages_.size() < filled_) stages_.Resize(filled_);
  return MutableBytes(stages_.data() + stage_ + filled_ - size, size);
}

absl::StatusOr<std::unique_ptr<File>> BulkWriter::Finish() && {
  WS_RETURN_IF_ERROR(file_->Append({stages_.data() + stage_, filled_}));
  return std::move(file_);
}

}  // namespace warmstore
