#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tensor/bytes.h"
#include "tensor/dtype.h"
#include "warmstore_tensor.pb.h"

namespace warmstore {

// Makes values for the cells of one tensor. A value depends only on the seed,
// the tensor's name, the row and the column. Thread-safe.
class Initializer {
 public:
  // Returns INVALID_ARGUMENT if the options make no sense, or none for `dtype`.
  static absl::StatusOr<Initializer> Create(const v1::Initializer& options, std::string_view tensor,
                                            DType dtype);

  // Values for consecutive cells of one row.
  void Draw(int64_t row, int64_t first_column, std::span<double> values) const;

  // The same, encoded as whole elements of the dtype.
  void Fill(int64_t row, int64_t first_column, MutableBytes out) const;

 private:
  Initializer(v1::Initializer options, uint64_t key, DType dtype)
      : options_(std::move(options)), key_(key), dtype_(dtype) {}

  v1::Initializer options_;
  uint64_t key_;
  DType dtype_;
};

}  // namespace warmstore
