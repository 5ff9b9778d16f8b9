#pragma once

#include <memory>

#include "storage/store_folder.h"
#include "tensor/buffer.h"

namespace warmstore {

// Bytes that are written once and then read back in order. All but one chunk
// waits in a scratch file, which ends with the last spool that uses it.
class Spool {
 public:
  explicit Spool(const StoreFolder& folder)
      : Spool(std::make_shared<Scratch>(folder), size_t{1} << 20) {}

  // An empty spool that shares this one's file, and so its thread.
  Spool Sibling(size_t chunk_bytes) const { return {scratch_, chunk_bytes}; }

  absl::Status Append(Bytes bytes);
  uint64_t size() const { return spilled_.size() * chunk_bytes_ + unspilled_.size(); }

  // Takes the next bytes, after the last Append. Returns DATA_LOSS if the disk
  // has changed them.
  absl::Status Read(MutableBytes out);

 private:
  struct Scratch {
    explicit Scratch(const StoreFolder& store_folder) : folder(store_folder) {}

    const StoreFolder& folder;
    std::unique_ptr<File> file;
    uint64_t size = 0;
  };
  struct Chunk {
    uint64_t offset;
    uint32_t checksum;
  };

  Spool(std::shared_ptr<Scratch> scratch, size_t chunk_bytes)
      : scratch_(std::move(scratch)), chunk_bytes_(chunk_bytes) {}

  absl::Status Spill();
  absl::Status LoadNextChunk();

  std::shared_ptr<Scratch> scratch_;
  size_t chunk_bytes_;
  std::vector<Chunk> spilled_;
  Buffer unspilled_;

  size_t chunks_read_ = 0;
  Buffer loaded_;
  Bytes unread_;
};

}  // namespace warmstore
