#include "storage/row_moves.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>

namespace warmstore {

namespace {

Buffer MovesOf(std::span<const int64_t> rows) {
  Buffer buffer(rows.size() * sizeof(RowMove));
  const std::span<RowMove> moves = buffer.As<RowMove>();
  size_t count = 0;
  for (int64_t to = 0; to < std::ssize(rows); ++to) {
    moves[count] = {to, rows[to]};
    count += rows[to] >= 0 ? 1 : 0;
  }
  buffer.Resize(count * sizeof(RowMove));
  return buffer;
}

}  // namespace

RowMoves::RowMoves(std::span<const int64_t> rows) : RowMoves(MovesOf(rows)) {}

RowMoves::RowMoves(Buffer moves) : moves_(std::move(moves)) {
  if (std::ranges::is_sorted(sorted(), {}, &RowMove::from)) return;
  // Read as a 128-bit number, a move sorts by `from` and then by `to`.
  hwy::Sorter()(moves_.As<hwy::uint128_t>().data(), sorted().size(), hwy::SortAscending());
}

}  // namespace warmstore
