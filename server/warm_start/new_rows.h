// Makes the rows that are no copy of an old one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/remap/initializer.h"
#include "server/warm_start/row_plan.h"

namespace warmstore {

enum class Fill : uint8_t {
  kZero,
  kInitializer,
  kMean,
  kSubwordMean,
  kMatchedNormal,
  kKeptMean,  // Never zero.
  // For an optimizer's slot of unknown meaning. Only first moments go below zero.
  kZeroIfSignedElseKeptMean,
};

// How one tensor's rows are treated.
struct RowPolicy {
  // For the report.
  std::string DescribeNewRows() const;

  bool one_heir = false;
  Fill new_rows = Fill::kZero;
  Fill spare_rows = Fill::kZero;
  Fill padding = Fill::kZero;
  // For kInitializer, and for kMatchedNormal's standard normal draws.
  v1::Initializer draws;
  std::string draws_key;  // In place of the tensor's name, so that copies draw alike.
};

// Works on one table at a time: Start, Observe all old rows, then Make.
// Accumulates in double.
class NewRows {
 public:
  // Borrows `plan` and `policy`.
  static absl::StatusOr<NewRows> Create(const RowPlan& plan, const RowPolicy& policy, DType dtype,
                                        size_t width);

  // `first_column` tells this table's draws from those of the tensor's other tables.
  void Start(int64_t first_column);
  // Takes old rows in order. Only tokens' rows count, and only if they are finite.
  void Observe(int64_t first_row, Bytes rows);

  // Adds an old row to the sub-word mean that the next Make gives.
  void AddPiece(const std::byte* row);
  // `source` is one of RowPlan's constants.
  void Make(int64_t row, int64_t source, MutableBytes out);

 private:
  NewRows(const RowPlan& plan, const RowPolicy& policy, DType dtype, size_t width);

  void SumUp();

  const RowPlan& plan_;
  const RowPolicy& policy_;
  DType dtype_;
  size_t width_;
  size_t row_bytes_;
  std::optional<Initializer> initializer_;
  bool needs_statistics_;
  bool only_kept_rows_count_;

  int64_t first_column_ = 0;
  int64_t count_ = 0;
  bool is_summed_up_ = false;
  bool has_negative_ = false;
  std::vector<double> mean_;    // Sums, until summed up.
  std::vector<double> spread_;  // Sums of squares, likewise.
  std::vector<std::byte> encoded_mean_;

  std::vector<double> decoded_;
  std::vector<double> made_;
  int pieces_ = 0;
};

}  // namespace warmstore
