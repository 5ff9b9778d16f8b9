#include "server/remap/held_table.h"

#include <algorithm>
#include <vector>

#include "tensor/cache.h"

namespace warmstore {
namespace {

constexpr uint64_t kLongestRowBytes = 128;
constexpr uint64_t kWindowBytes = uint64_t{32} << 20;
// With its id, a row then takes the 32 bytes that a remap may use for it.
constexpr uint64_t kBytesForEachRow = 24;
constexpr size_t kLookAhead = 24;

}  // namespace

bool IsBetterHeld(const TensorReader& table, std::span<const int64_t> rows, int64_t max_rows) {
  const int64_t height = table.shape()[0];
  const uint64_t size = table.info().byte_size();
  if (size == 0 || IsPacked(table.dtype()) || size / height > kLongestRowBytes ||
      size > std::max(kWindowBytes, rows.size() * kBytesForEachRow) ||
      (max_rows > 0 && max_rows < height) || 2 * std::ssize(rows) < height) {
    return false;
  }
  std::vector<bool> is_used(height);
  int64_t num_used = 0;
  for (const int64_t row : rows) {
    if (row < 0) continue;
    if (is_used[row]) return false;
    is_used[row] = true;
    ++num_used;
  }
  return 2 * num_used >= height;
}

absl::Status RemapHeldTable(TensorReader& table, std::span<const int64_t> rows, RunSink& sink) {
  const size_t row_bytes = table.info().byte_size() / table.shape()[0];
  // A row of zeros comes first, so that no branch depends on which rows are missing.
  Buffer held(row_bytes + table.info().byte_size());
  std::fill_n(held.data(), row_bytes, std::byte{0});
  WS_RETURN_IF_ERROR(table.ReadElements(0, AsMutableBytes(held).subspan(row_bytes)));
  const auto old_row = [&](size_t i) {
    return held.data() + (std::max<int64_t>(rows[i], -1) + 1) * row_bytes;
  };
  for (size_t i = 0; i < rows.size();) {
    const size_t count = std::min(rows.size() - i, kMaxLoanBytes / row_bytes);
    WS_ASSIGN_OR_RETURN(const MutableBytes room, sink.Place(i * row_bytes, count * row_bytes));
    for (size_t done = 0; done < room.size(); done += row_bytes, ++i) {
      const std::byte* const coming = old_row(std::min(i + kLookAhead, rows.size() - 1));
      Prefetch(coming);
      Prefetch(coming + row_bytes - 1);
      std::memcpy(&room[done], old_row(i), row_bytes);
    }
  }
  return absl::OkStatus();
}

}  // namespace warmstore
