#include "io/local_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr off_t kWriteBackBytes = 8 << 20;
// Past this size, filling the page cache costs more than the disk does, and evicts what is of use.
constexpr off_t kMostCachedBytes = 16 << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<LocalFile>> LocalFile::Open(const std::string& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0600);
  WS_RETURN_IF_ERROR(CheckSystemCall(descriptor, "open", path));
  return std::make_unique<LocalFile>(descriptor, path);
}

LocalFile::~LocalFile() {
  writer_.Wait().IgnoreError();
  close(descriptor_);
}

absl::StatusOr<size_t> LocalFile::ReadAt(uint64_t offset, MutableBytes out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(
        descriptor_, out.data() + done, out.size() - done, static_cast<off_t>(offset + done)));
    if (count < 0 && errno == EIO) return DataLoss("the disk cannot read {}", Quoted(path_));
    WS_RETURN_IF_ERROR(CheckSystemCall(count, "read", path_));
    if (count == 0) break;
    done += count;
  }
  return done;
}

absl::StatusOr<uint64_t> LocalFile::Size() const {
  struct stat status{};
  WS_RETURN_IF_ERROR(CheckSystemCall(fstat(descriptor_, &status), "examine", path_));
  return status.st_size;
}

absl::Status LocalFile::Append(Bytes bytes) {
  WS_RETURN_IF_ERROR(writer_.Wait());
  BypassCache(false);
  return Write(bytes);
}

absl::Status LocalFile::AppendBulk(Bytes bytes) {
  WS_RETURN_IF_ERROR(writer_.Wait());
  const uintptr_t edges = reinterpret_cast<uintptr_t>(bytes.data()) | bytes.size() | written_;
  BypassCache(can_bypass_cache_ && is_durable_ && written_ >= kMostCachedBytes &&
              edges % kBulkAlignment == 0);
  if (!bypasses_cache_) return Write(bytes);
  return writer_.Start([this, bytes] { return Write(bytes); });
}

absl::Status LocalFile::Sync() {
  WS_RETURN_IF_ERROR(writer_.Wait());
  return is_durable_ ? CheckSystemCall(fdatasync(descriptor_), "sync", path_) : absl::OkStatus();
}

std::optional<FileIdentity> LocalFile::Identify() const {
  struct stat status{};
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(path_, error);
  if (error || fstat(descriptor_, &status) != 0) return std::nullopt;
  return FileIdentity{path, status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size)};
}

absl::Status LocalFile::Write(Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0 && errno == EINVAL && bypasses_cache_) {  // The device wants another alignment.
      can_bypass_cache_ = false;
      BypassCache(false);
      continue;
    }
    WS_RETURN_IF_ERROR(CheckSystemCall(count, "write", path_));
    bytes = bytes.subspan(count);
    written_ += count;
  }
  // The disk then works while more arrives, and Sync has little left to wait for.
  if (is_durable_ && written_ - written_back_ >= kWriteBackBytes) {
    const off_t size = (written_ - written_back_) / kWriteBackBytes * kWriteBackBytes;
    sync_file_range(descriptor_, written_back_, size, SYNC_FILE_RANGE_WRITE);
    written_back_ += size;
  }
  return absl::OkStatus();
}

void LocalFile::BypassCache(bool bypasses) {
  if (bypasses == bypasses_cache_) return;
  if (fcntl(descriptor_, F_SETFL, bypasses ? O_DIRECT : 0) != 0) can_bypass_cache_ = false;
  bypasses_cache_ = bypasses && can_bypass_cache_;
}

}  // namespace warmstore
