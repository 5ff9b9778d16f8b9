// Data files: immutable, and holding the segments of one upload.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "io/bulk_writer.h"
#include "storage/store_folder.h"
#include "store_format.pb.h"
#include "tensor/buffer.h"

namespace warmstore {

class Backend;

// The room that a segment takes, with its checksums.
uint64_t StoredSize(const stored::Segment& segment);

// Sorts them, joins those that touch, and returns their total size.
uint64_t Unite(Extents& extents);

// An open data file. Thread-safe.
class DataFile {
 public:
  // Returns DATA_LOSS if the file is missing or is not the one asked for.
  static absl::StatusOr<std::shared_ptr<const DataFile>> Open(Backend& backend,
                                                              const std::string& file_id);

  const std::string& id() const { return file_id_; }
  const File& file() const { return *file_; }

  // Where in the file an extent of it, as it was first written, now lies.
  absl::StatusOr<uint64_t> Locate(Extent extent) const;
  // The size of all that follows the header.
  absl::StatusOr<uint64_t> ContentSize() const;

 private:
  struct Placed {
    uint64_t offset;
    uint64_t size;
    uint64_t position;
  };

  std::string file_id_;
  std::unique_ptr<File> file_;
  std::vector<Placed> extents_;
};

// Writes one data file from start to end, adding each segment's checksums.
class DataFileWriter {
 public:
  DataFileWriter(Backend& backend, std::string file_id);

  // Announces the next segment, which must not be empty.
  stored::Segment Reserve(uint64_t size);

  // Takes the announced segments' bytes in order, and no more.
  absl::Status Append(Bytes bytes);

  // Makes the file and its name durable. Without segments, no file is made.
  absl::Status Finish();

 private:
  absl::Status Open();

  Backend& backend_;
  std::string file_id_;
  std::optional<BulkWriter> file_;
  uint64_t next_offset_ = 0;
  std::deque<uint64_t> pending_sizes_;
  uint64_t segment_bytes_done_ = 0;
  std::vector<uint32_t> checksums_;
};

}  // namespace warmstore
