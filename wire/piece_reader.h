#pragma once

#include <algorithm>
#include <span>

#include "tensor/bytes.h"

namespace warmstore {

// Reads pieces of memory as if they were joined. Copy it to look ahead.
class PieceReader {
 public:
  explicit PieceReader(std::span<const Bytes> pieces) : later_(pieces) {
    for (const Bytes piece : pieces) remaining_ += piece.size();
  }

  size_t remaining() const { return remaining_; }

  // Passes the next `size` bytes, at most remaining(), to `visit(Bytes)`.
  template <typename Visit>
  void Take(size_t size, const Visit& visit) {
    remaining_ -= size;
    while (size > current_.size()) {
      if (!current_.empty()) visit(current_);
      size -= current_.size();
      current_ = later_.front();
      later_ = later_.subspan(1);
    }
    if (size > 0) visit(current_.first(size));
    current_ = current_.subspan(size);
  }

  void CopyTo(MutableBytes out) {
    Take(out.size(), [&out](Bytes piece) {
      CopyBytes(piece, out.data());
      out = out.subspan(piece.size());
    });
  }

 private:
  Bytes current_;
  std::span<const Bytes> later_;
  size_t remaining_ = 0;
};

}  // namespace warmstore
