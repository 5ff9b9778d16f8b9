#include "client/formats/lazy_file.h"

#include <sys/stat.h>

#include "client/formats/foreign_checkpoint.h"

namespace warmstore {

absl::StatusOr<std::shared_ptr<const LazyFile>> LazyFile::Examine(
    const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return SystemError("open", path.native());
  if (!S_ISREG(status.st_mode)) {
    return InvalidArgument("{} is not a regular file", Quoted(path.native()));
  }
  auto file = std::make_shared<LazyFile>();
  std::error_code error;
  file->path_ = std::filesystem::absolute(path, error);
  if (error) file->path_ = path;
  file->size_ = status.st_size;
  file->modified_ = status.st_mtim;
  WS_RETURN_IF_ERROR(file->Read(RefuseLfsPointer));
  return file;
}

absl::Status LazyFile::CheckUnchanged() const {
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0) return SystemError("examine", path_.native());
  if (static_cast<uint64_t>(status.st_size) == size_ && status.st_mtim.tv_sec == modified_.tv_sec &&
      status.st_mtim.tv_nsec == modified_.tv_nsec) {
    return absl::OkStatus();
  }
  return FailedPrecondition("{} changed while it was being read. Try again once it is written",
                            Quoted(path_.native()));
}

}  // namespace warmstore
