// The one interface through which a store touches its disk.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensor/bytes.h"

namespace warmstore {

struct Extent {
  uint64_t offset;
  uint64_t size;
};
using Extents = std::vector<Extent>;

// An open file. Reads are thread-safe.
class File {
 public:
  virtual ~File() = default;

  // Returns how many bytes were read, which is short only at the file's end.
  virtual absl::StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const = 0;
  virtual absl::StatusOr<uint64_t> Size() const = 0;
  virtual absl::Status Append(Bytes bytes) = 0;
  // Makes the contents durable. The file's name is up to its folder.
  virtual absl::Status Sync() = 0;

  // For a file that is far away: these ranges will be read next, in this order.
  virtual void WillRead(const Extents&) const {}
  // Drops what is cached of it. Returns whether a read may now give other bytes.
  virtual bool ForgetCopies() const { return false; }
};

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

// Returns DATA_LOSS if the file ends too soon.
absl::Status ReadExactly(const File& file, uint64_t offset, MutableBytes out);

}  // namespace warmstore
