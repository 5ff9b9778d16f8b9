#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <optional>

#include "storage/file_system.h"
#include "storage/objects/bucket.h"
#include "tensor/buffer.h"

namespace warmstore {

// A semaphore. That of GCC 12 can lose a wake-up.
class Slots {
 public:
  explicit Slots(size_t count) : free_(count) {}

  void Take() {
    std::unique_lock lock(mutex_);
    given_.wait(lock, [&] { return free_ > 0; });
    --free_;
  }
  void Give() {
    const std::lock_guard lock(mutex_);
    ++free_;
    given_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable given_;
  size_t free_;
};

// Uploads an object in parts while it is written. Sync ends it, and only then does it exist.
class ObjectWriter final : public File {
 public:
  // Writers share `slots`, which bounds the parts in flight, and so their memory.
  ObjectWriter(Bucket& bucket, std::string key, Slots& slots)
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
  Slots& slots_;
  uint64_t size_ = 0;
  Buffer part_;
  std::optional<OpenUpload> upload_;
  std::deque<std::future<absl::StatusOr<std::string>>> sending_;
  std::vector<std::string> etags_;
};

}  // namespace warmstore
