#include "storage/row_moves.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>

namespace warmstore {

RowMoves::RowMoves(std::span<const int64_t> rows) : moves_(rows.size() * sizeof(RowMove)) {
  const std::span<RowMove> moves = moves_.As<RowMove>();
  size_t count = 0;
  for (int64_t to = 0; to < std::ssize(rows); ++to) {
    moves[count] = {to, rows[to]};
    count += rows[to] >= 0 ? 1 : 0;
  }
  moves_.Resize(count * sizeof(RowMove));
  if (std::ranges::is_sorted(sorted(), {}, &RowMove::from)) return;
  // Read as a 128-bit number, a move sorts by `from` and then by `to`.
  hwy::Sorter()(moves_.As<hwy::uint128_t>().data(), count, hwy::SortAscending());
}

}  // namespace warmstore
