#pragma once

#include <deque>
#include <future>
#include <optional>
#include <semaphore>

#include "storage/file_system.h"
#include "storage/objects/bucket.h"
#include "tensor/buffer.h"

namespace warmstore {

// Uploads an object in parts while it is written. Sync ends it, and only then does it exist.
class ObjectWriter final : public File {
 public:
  // Writers share `slots`, which bounds the parts in flight, and so their memory.
  ObjectWriter(Bucket& bucket, std::string key, std::counting_semaphore<>& slots)
      : bucket_(bucket), key_(std::move(key)), slots_(slots) {}
  ~ObjectWriter() override;

  absl::StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const override;
  absl::StatusOr<uint64_t> Size() const override { return size_; }
  absl::Status Append(Bytes bytes) override;
  absl::Status Sync() override;

 private:
  absl::Status SendPart();
  absl::Status AwaitParts(size_t most_left);
  size_t num_parts() const { return etags_.size() + sending_.size(); }

  Bucket& bucket_;
  const std::string key_;
  std::counting_semaphore<>& slots_;
  uint64_t size_ = 0;
  Buffer part_;
  std::optional<OpenUpload> upload_;
  std::deque<std::future<absl::StatusOr<std::string>>> sending_;
  std::vector<std::string> etags_;
};

}  // namespace warmstore
