#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "pipeline/environment.h"
#include "tensor/buffer.h"

struct inflate_state;

namespace warmstore::pipeline {

// A file's bytes in order, decompressed.
class FileStream {
 public:
  // `compression` is "GZIP", "ZLIB", or empty for none, unless the path ends in ".gz".
  FileStream(Environment& environment, std::string path, const std::string& compression);
  ~FileStream();

  static bool IsCompressed(std::string_view path, const std::string& compression) {
    return !compression.empty() || path.ends_with(".gz");
  }

  const std::string& path() const { return path_; }
  const DataFile& file() const { return file_; }
  // Of the next byte, once decompressed.
  uint64_t offset() const { return offset_; }

  // At least the next `size` bytes, or all that are left. Valid until the next Peek.
  std::string_view Peek(size_t size) {
    if (window_.size() - start_ < size && !has_ended_) Refill(size);
    return AsText(AsBytes(window_).subspan(start_));
  }
  void Skip(size_t size) {
    start_ += size;
    offset_ += size;
  }

  // Goes to `offset`, from which about `size` bytes will be read. A compressed
  // file can only go forward, and is read up to there.
  void Seek(uint64_t offset, size_t size = kReadBytes);

  static constexpr size_t kReadBytes = size_t{128} << 10;

 private:
  size_t Read(MutableBytes out);
  void Refill(size_t size);
  size_t Inflate(MutableBytes out);

  std::string path_;
  DataFile file_;
  uint64_t file_offset_ = 0;
  size_t read_size_ = kReadBytes;
  std::unique_ptr<inflate_state> inflater_;
  uint32_t wrapper_ = 0;
  Buffer compressed_;
  Buffer window_;
  size_t start_ = 0;
  uint64_t offset_ = 0;
  bool has_ended_ = false;
  bool has_compressed_bytes_ = false;
  absl::Status damage_;  // Waits until what came before it has been taken.
};

}  // namespace warmstore::pipeline
