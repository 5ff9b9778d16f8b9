#pragma once

#include <memory>

#include "storage/store_folder.h"
#include "tensor/buffer.h"

namespace warmstore {

// Bytes that are written once and then read back in order. All but a megabyte
// waits in a scratch file, which ends with this object.
class Spool {
 public:
  explicit Spool(const StoreFolder& folder) : folder_(folder) {}

  absl::Status Append(Bytes bytes);
  uint64_t size() const { return spilled_ + unspilled_.size(); }

  // Takes the next bytes, after the last Append. Returns DATA_LOSS if the disk
  // has changed them.
  absl::Status Read(MutableBytes out);

 private:
  const StoreFolder& folder_;
  std::unique_ptr<File> file_;
  uint64_t spilled_ = 0;
  std::vector<uint32_t> checksums_;  // One for each spilled chunk.
  Buffer unspilled_;

  size_t chunks_read_ = 0;
  Buffer chunk_;
  Bytes unread_;
};

}  // namespace warmstore
