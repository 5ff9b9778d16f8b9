// The one interface through which a store touches its disk.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/file.h"

namespace warmstore {

// Thread-safe. A path that does not exist gives NOT_FOUND.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual absl::StatusOr<std::unique_ptr<File>> Open(const std::string& path) = 0;
  // Makes an empty file that only this user can read, in place of any other.
  virtual absl::StatusOr<std::unique_ptr<File>> Create(const std::string& path) = 0;
  // Makes a file in `folder` that has no name and ends with the returned object.
  virtual absl::StatusOr<std::unique_ptr<File>> CreateScratch(const std::string& folder) = 0;
  // Held until the result is destroyed. Returns FAILED_PRECONDITION if it is taken.
  virtual absl::StatusOr<std::unique_ptr<File>> Lock(const std::string& path) = 0;

  virtual absl::Status Remove(const std::string& path) = 0;
  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  // Renames, but returns ALREADY_EXISTS rather than replace `to`.
  virtual absl::Status Publish(const std::string& from, const std::string& to) = 0;

  // Succeeds if the folder is already there.
  virtual absl::Status CreateFolder(const std::string& path) = 0;
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& folder) = 0;
  // Makes the folder's names durable.
  virtual absl::Status SyncFolder(const std::string& folder) = 0;
};

FileSystem& LocalFileSystem();
// Makes nothing durable, for a store that ends with its job.
FileSystem& ThrowawayFileSystem();

}  // namespace warmstore
