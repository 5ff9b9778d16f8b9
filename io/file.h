#pragma once

#include <cstdint>
#include <optional>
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

// How another process on this machine finds a file, and knows that it is the same one.
struct FileIdentity {
  bool operator==(const FileIdentity&) const = default;

  std::string path;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
};

// An open file. Reads are thread-safe.
class File {
 public:
  // What the address and size of a bulk append should be multiples of.
  static constexpr size_t kBulkAlignment = 4096;

  virtual ~File() = default;

  // Returns how many bytes were read, which is short only at the file's end.
  virtual absl::StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const = 0;
  virtual absl::StatusOr<uint64_t> Size() const = 0;
  virtual absl::Status Append(Bytes bytes) = 0;
  // For bytes that will not be read soon. It may go on using them, and keep a failure to
  // itself, until the next append or sync.
  virtual absl::Status AppendBulk(Bytes bytes) { return Append(bytes); }
  // Makes the contents durable. The file's name is up to its folder.
  virtual absl::Status Sync() = 0;

  // Nothing unless it is on a local disk.
  virtual std::optional<FileIdentity> Identify() const { return std::nullopt; }
  // For a file that is far away: these ranges will be read next, in this order.
  virtual void WillRead(const Extents&) const {}
  // Drops what is cached of it. Returns whether a read may now give other bytes.
  virtual bool ForgetCopies() const { return false; }
};

// Returns DATA_LOSS if the file ends too soon.
absl::Status ReadExactly(const File& file, uint64_t offset, MutableBytes out);

}  // namespace warmstore
