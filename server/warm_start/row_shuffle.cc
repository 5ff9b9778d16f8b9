#include "server/warm_start/row_shuffle.h"

#include <algorithm>
#include <bit>

namespace warmstore {
namespace {

constexpr size_t kWindowBytes = size_t{32} << 20;
constexpr size_t kBytesForAllSpools = size_t{32} << 20;

}  // namespace

RowShuffle::RowShuffle(const StoreFolder& folder, std::span<const RowMove> moves, size_t row_bytes)
    : moves_(moves),
      row_bytes_(row_bytes),
      window_rows_(std::max<size_t>(1, kWindowBytes / row_bytes)) {
  const size_t windows = (moves.size() + window_rows_ - 1) / window_rows_;
  const size_t chunk_bytes =
      std::clamp<size_t>(std::bit_floor(kBytesForAllSpools / (windows + 1)), 8 << 10, 256 << 10);
  const Spool first(folder);
  for (size_t i = 0; i < windows; ++i) waiting_.push_back(first.Sibling(chunk_bytes));
}

absl::Status RowShuffle::Add(Bytes rows) {
  const int64_t first = rows_added_;
  rows_added_ += static_cast<int64_t>(rows.size() / row_bytes_);
  for (; !moves_.empty() && moves_.front().from < rows_added_; moves_ = moves_.subspan(1)) {
    const RowMove& move = moves_.front();
    Spool& spool = waiting_[move.to / window_rows_];
    const auto place = static_cast<uint32_t>(move.to % window_rows_);
    WS_RETURN_IF_ERROR(spool.Append(std::as_bytes(std::span(&place, 1))));
    WS_RETURN_IF_ERROR(spool.Append(rows.subspan((move.from - first) * row_bytes_, row_bytes_)));
  }
  return absl::OkStatus();
}

absl::Status RowShuffle::LoadWindow() {
  if (waiting_.empty()) return Internal("more rows were asked for than were planned");
  Spool& spool = waiting_.front();
  const size_t count = spool.size() / (sizeof(uint32_t) + row_bytes_);
  window_.Resize(count * row_bytes_);
  for (size_t i = 0; i < count; ++i) {
    uint32_t place = 0;
    WS_RETURN_IF_ERROR(spool.Read(std::as_writable_bytes(std::span(&place, 1))));
    WS_RETURN_IF_ERROR(spool.Read(AsMutableBytes(window_).subspan(place * row_bytes_, row_bytes_)));
  }
  waiting_.pop_front();
  next_in_window_ = 0;
  return absl::OkStatus();
}

}  // namespace warmstore
