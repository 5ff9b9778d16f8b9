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

// Sorts them as 64-bit numbers, which is twice as fast, if both halves of each fit 32 bits.
bool SortIfSmall(Buffer& buffer) {
  const std::span<RowMove> moves = buffer.As<RowMove>();
  if (std::ranges::any_of(moves, [](RowMove move) { return (move.from | move.to) >> 32 != 0; }))
    return false;
  const std::span<uint64_t> keys = buffer.As<uint64_t>().first(moves.size());
  for (size_t i = 0; i < moves.size(); ++i)
    keys[i] = static_cast<uint64_t>(moves[i].from) << 32 | moves[i].to;
  hwy::Sorter()(keys.data(), keys.size(), hwy::SortAscending());
  for (size_t i = moves.size(); i-- > 0;)
    moves[i] = {static_cast<uint32_t>(keys[i]), static_cast<uint32_t>(keys[i] >> 32)};
  return true;
}

}  // namespace

RowMoves::RowMoves(std::span<const int64_t> rows) : RowMoves(MovesOf(rows)) {}

RowMoves::RowMoves(Buffer moves) : moves_(std::move(moves)) {
  if (std::ranges::is_sorted(sorted(), {}, &RowMove::from) || SortIfSmall(moves_)) return;
  // Read as a 128-bit number, a move sorts by `from` and then by `to`.
  hwy::Sorter()(moves_.As<hwy::uint128_t>().data(), sorted().size(), hwy::SortAscending());
}

}  // namespace warmstore
