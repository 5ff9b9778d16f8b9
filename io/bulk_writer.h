#pragma once

#include <memory>

#include "io/file.h"
#include "tensor/buffer.h"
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
  Buffer stages_;
  size_t stage_ = 0;  // Where in them the one that is being filled starts.
  size_t filled_ = 0;
  std::unique_ptr<File> file_;  // Last, as it may be using the other stage.
};

}  // namespace warmstore
