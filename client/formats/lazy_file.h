#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "client/formats/input_file.h"

namespace warmstore {

// A file of a checkpoint that is open only while it is read, since there may be
// more shards than file descriptors. Thread-safe.
class LazyFile {
 public:
  // Refuses a Git LFS pointer, and anything but a regular file.
  static absl::StatusOr<std::shared_ptr<const LazyFile>> Examine(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  // Runs `read` on the open file. Returns FAILED_PRECONDITION if the file has
  // changed since Examine, so that a trainer's next save cannot mix with this one.
  template <typename Reader>
  absl::Status Read(const Reader& read) const {
    WS_ASSIGN_OR_RETURN(const std::shared_ptr<InputFile> file, InputFile::Open(path_));
    absl::Status status = read(*file);
    WS_RETURN_IF_ERROR(CheckUnchanged());
    return status;
  }

 private:
  absl::Status CheckUnchanged() const;

  std::filesystem::path path_;  // Absolute, in case the process changes folder.
  uint64_t size_ = 0;
  timespec modified_{};
};

}  // namespace warmstore
