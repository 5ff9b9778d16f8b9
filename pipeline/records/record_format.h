#pragma once

#include <memory>
#include <optional>

#include "pipeline/records/features.h"
#include "pipeline/records/file_stream.h"

namespace warmstore::pipeline {

// How a file is cut into elements. Thread-safe.
class RecordFormat {
 public:
  // Records that start at equal distances.
  struct Grid {
    uint64_t stride;
    int64_t count;
  };

  virtual ~RecordFormat() = default;

  // Skips what stands before the first record.
  virtual void Begin(FileStream&) const {}
  // Adds to `line` the lines that it starts to read, if it reads lines.
  virtual bool Next(FileStream& file, int64_t& line, Element& out) const = 0;
  // For a file of which `size` bytes are left after Begin.
  virtual std::optional<Grid> GridOf(uint64_t /*size*/) const { return std::nullopt; }
};

using Format = std::shared_ptr<const RecordFormat>;

Format TextLines();
Format JsonLines(Features features);
Format TfRecords();
Format FixedRecords(size_t size, size_t header, size_t footer);
Format TokenSequences(DType dtype, size_t length, size_t stride);

// Skips the header of a .npy file and gives its dtype, or gives nothing for any other file.
std::optional<DType> SkipNpyHeader(FileStream& file);

}  // namespace warmstore::pipeline
