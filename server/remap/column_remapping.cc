#include "server/remap/column_remapping.h"

#include <algorithm>
#include <vector>

namespace warmstore {
namespace {

constexpr int64_t kWindowBytes = 512 << 10;

// Neighbouring old columns that are read together. A very wide row takes several.
struct Band {
  Box within_row;
  std::span<const RowMove> columns;
};

std::vector<Band> CutIntoBands(std::span<const RowMove> columns, int64_t element_size) {
  std::vector<Band> bands;
  while (!columns.empty()) {
    const int64_t first = columns.front().from;
    const auto end =
        std::ranges::lower_bound(columns, first + kWindowBytes / element_size, {}, &RowMove::from);
    const std::span<const RowMove> members(columns.begin(), end);
    bands.push_back({Box{{first}, {members.back().from - first + 1}}, members});
    columns = columns.subspan(members.size());
  }
  return bands;
}

template <size_t ElementSize>
void MoveColumns(const Band& band, const std::byte* old_row, std::byte* new_row) {
  const int64_t first = band.within_row.start[0];
  for (const RowMove& column : band.columns) {
    std::memcpy(new_row + column.to * ElementSize, old_row + (column.from - first) * ElementSize,
                ElementSize);
  }
}

auto ColumnMoverFor(int64_t element_size) {
  switch (element_size) {
    case 1:
      return MoveColumns<1>;
    case 2:
      return MoveColumns<2>;
    case 4:
      return MoveColumns<4>;
    case 8:
      return MoveColumns<8>;
    default:
      return MoveColumns<16>;
  }
}

}  // namespace

absl::Status ReadRemappedColumns(TensorReader& matrix, std::span<const RowMove> rows,
                                 std::span<const RowMove> columns, int64_t new_width,
                                 int64_t max_rows, RunSink& sink) {
  if (columns.empty()) return absl::OkStatus();
  const int64_t element_size = TraitsOf(matrix.dtype()).bits / 8;
  const auto move_columns = ColumnMoverFor(element_size);
  const std::vector<Band> bands = CutIntoBands(columns, element_size);
  const int64_t new_row_bytes = new_width * element_size;
  const int64_t widest = std::max(new_width, matrix.shape()[1]) * element_size;
  int64_t window_rows = std::max<int64_t>(1, kWindowBytes / widest);
  if (max_rows > 0) window_rows = std::min(window_rows, max_rows);

  std::vector<std::byte> new_rows(window_rows * new_row_bytes);
  Buffer old_rows;
  std::vector<RowMove> into_window;
  while (!rows.empty()) {
    const int64_t count = std::min(window_rows, std::ssize(rows));
    into_window.clear();
    for (int64_t i = 0; i < count; ++i) into_window.push_back({i, rows[i].from});
    for (const Band& band : bands) {
      const int64_t band_bytes = band.within_row.size[0] * element_size;
      old_rows.Resize(count * band_bytes);
      MemorySink window(AsMutableBytes(old_rows));
      WS_RETURN_IF_ERROR(matrix.ReadRows(into_window, band.within_row, window));
      for (int64_t i = 0; i < count; ++i) {
        move_columns(band, old_rows.data() + i * band_bytes, &new_rows[i * new_row_bytes]);
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      WS_RETURN_IF_ERROR(sink.Write(rows[i].to * new_row_bytes,
                                    AsBytes(new_rows).subspan(i * new_row_bytes, new_row_bytes)));
    }
    rows = rows.subspan(count);
  }
  return absl::OkStatus();
}

}  // namespace warmstore
