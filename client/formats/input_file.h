#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "io/local_file.h"
#include "tensor/buffer.h"
#include "tensor/sinks.h"

namespace warmstore {

// One of the user's files, open for reading. Errors name it. Thread-safe.
class InputFile {
 public:
  static absl::StatusOr<std::shared_ptr<InputFile>> Open(const std::filesystem::path& path);

  InputFile(std::unique_ptr<LocalFile> file, std::filesystem::path path, uint64_t size)
      : file_(std::move(file)), path_(std::move(path)), size_(size) {}

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  // Both return DATA_LOSS if the file ends too soon.
  absl::Status ReadAt(uint64_t offset, MutableBytes out) const;
  absl::Status CopyTo(uint64_t offset, uint64_t size, ByteSink& sink) const;

  // All of it. Works on pipes too.
  absl::StatusOr<Buffer> ReadToEnd() const;

 private:
  std::unique_ptr<LocalFile> file_;
  std::filesystem::path path_;
  uint64_t size_;
};

absl::StatusOr<Buffer> ReadWholeFile(const std::filesystem::path& path);

}  // namespace warmstore
