#pragma once

#include <cstdint>
#include <span>

#include "tensor/buffer.h"

namespace warmstore {

// Stored row `from` becomes row `to` of a result.
struct alignas(16) RowMove {
  int64_t to;
  int64_t from;
};

// The rows that a list asks for, in the order in which they are stored.
class RowMoves {
 public:
  // Row rows[i] goes to i. Negative entries are left out.
  explicit RowMoves(std::span<const int64_t> rows);

  // Takes over an array of moves in any order.
  explicit RowMoves(Buffer moves);

  std::span<const RowMove> sorted() const { return moves_.As<RowMove>(); }

 private:
  Buffer moves_;
};

}  // namespace warmstore
