#pragma once

#include <array>
#include <memory>

#include "io/file.h"
#include "tensor/sinks.h"

namespace warmstore {

// Fills a file in whole, aligned writes, each of which runs while the next is gathered.
class BulkWriter final : public ByteSink {
 public:
  explicit BulkWriter(std::unique_ptr<File> file) : file_(std::move(file)) {}

  absl::StatusOr<MutableBytes> Extend(size_t size) override;

  // Appends what is left, and gives the file back to be synced.
  absl::StatusOr<std::unique_ptr<File>> Finish() &&;

 private:
  using Stage = std::array<std::byte, size_t{1} << 20>;
  static constexpr size_t kWriteBytes = sizeof(Stage) - kMaxLoanBytes;
  // A disk takes one far faster than many small ones.
  struct alignas(2 * sizeof(Stage)) HugePage {
    std::array<Stage, 2> stages;
  };

  Stage& NextStage();

  // A small file touches no more of this than it needs.
  std::unique_ptr<Stage> first_ = std::make_unique_for_overwrite<Stage>();
  std::unique_ptr<HugePage> later_;
  Stage* filling_ = first_.get();
  size_t filled_ = 0;
  std::unique_ptr<File> file_;  // Last, as it may be using the other stage.
};

}  // namespace warmstore
