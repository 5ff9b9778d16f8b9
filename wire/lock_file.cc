#include "wire/lock_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<LockFile> LockFile::Open(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) return SystemError("open", path.native());
  return LockFile(descriptor, path);
}

LockFile::~LockFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status LockFile::Set(Mode mode) {
  flock lock{.l_type = F_UNLCK};
  if (mode == Mode::kShared) lock.l_type = F_RDLCK;
  if (mode == Mode::kExclusive) lock.l_type = F_WRLCK;
  if (TEMP_FAILURE_RETRY(fcntl(descriptor_, F_OFD_SETLKW, &lock)) != 0) {
    return SystemError("lock", path_);
  }
  return absl::OkStatus();
}

LockFile::Mode LockFile::HeldByOthers() const {
  flock lock{.l_type = F_WRLCK};
  if (fcntl(descriptor_, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return Mode::kUnlocked;
  return lock.l_type == F_RDLCK ? Mode::kShared : Mode::kExclusive;
}

absl::StatusOr<std::string> LockFile::Read() const {
  std::string contents(4096, '\0');
  const ssize_t size = pread(descriptor_, contents.data(), contents.size(), 0);
  if (size < 0) return SystemError("read", path_);
  contents.resize(size);
  return contents;
}

absl::Status LockFile::Write(std::string_view contents) {
  if (pwrite(descriptor_, contents.data(), contents.size(), 0) != std::ssize(contents) ||
      ftruncate(descriptor_, std::ssize(contents)) != 0) {
    return SystemError("write", path_);
  }
  return absl::OkStatus();
}

}  // namespace warmstore
