#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace warmstore {

// An open file whose advisory lock ends with this object or with the process.
class LockFile {
 public:
  enum class Mode : uint8_t { kUnlocked, kShared, kExclusive };

  // Creates the file, private to this user, if it is missing.
  static absl::StatusOr<LockFile> Open(const std::filesystem::path& path);

  LockFile(LockFile&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  ~LockFile();

  // Waits until the lock can be had.
  absl::Status Set(Mode mode);
  // How others hold the lock.
  Mode HeldByOthers() const;

  absl::StatusOr<std::string> Read() const;
  absl::Status Write(std::string_view contents);

 private:
  LockFile(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_;
  std::string path_;
};

}  // namespace warmstore
