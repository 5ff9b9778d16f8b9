#pragma once

#include <sys/types.h>

#include <memory>

#include "io/background.h"
#include "io/file.h"

namespace warmstore {

// A file on this machine.
class LocalFile final : public File {
 public:
  // Takes the flags of open(2). A file that it creates is for this user alone.
  static absl::StatusOr<std::unique_ptr<LocalFile>> Open(const std::string& path, int flags);

  LocalFile(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  ~LocalFile() override;

  int descriptor() const { return descriptor_; }
  // Nothing that is appended then needs to reach the disk.
  void KeepInCache() { is_durable_ = false; }

  absl::StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const override;
  absl::StatusOr<uint64_t> Size() const override;
  absl::Status Append(Bytes bytes) override;
  absl::Status AppendBulk(Bytes bytes) override;
  absl::Status Sync() override;
  std::optional<FileIdentity> Identify() const override;

 private:
  absl::Status Write(Bytes bytes);
  void BypassCache(bool bypasses);

  int descriptor_;
  std::string path_;
  bool is_durable_ = true;
  bool bypasses_cache_ = false;
  bool can_bypass_cache_ = true;
  off_t written_ = 0;
  off_t written_back_ = 0;
  Background writer_;
};

}  // namespace warmstore
