#include "storage/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

absl::Status Check(int64_t result, std::string_view action, const std::string& path) {
  return result < 0 ? SystemError(action, path) : absl::OkStatus();
}

class LocalFile final : public File {
 public:
  static absl::StatusOr<std::unique_ptr<LocalFile>> Open(const std::string& path, int flags) {
    const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0600);
    WS_RETURN_IF_ERROR(Check(descriptor, "open", path));
    return std::make_unique<LocalFile>(descriptor, path);
  }

  LocalFile(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile() override { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  void KeepInCache() { is_durable_ = false; }

  absl::StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const override {
    size_t done = 0;
    while (done < out.size()) {
      const ssize_t count = TEMP_FAILURE_RETRY(pread(
          descriptor_, out.data() + done, out.size() - done, static_cast<off_t>(offset + done)));
      if (count < 0 && errno == EIO) return DataLoss("the disk cannot read {}", Quoted(path_));
      WS_RETURN_IF_ERROR(Check(count, "read", path_));
      if (count == 0) break;
      done += count;
    }
    return done;
  }

  absl::StatusOr<uint64_t> Size() const override {
    struct stat status{};
    WS_RETURN_IF_ERROR(Check(fstat(descriptor_, &status), "examine", path_));
    return status.st_size;
  }

  absl::Status Append(Bytes bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
      WS_RETURN_IF_ERROR(Check(count, "write", path_));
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

  absl::Status Sync() override {
    return is_durable_ ? Check(fdatasync(descriptor_), "sync", path_) : absl::OkStatus();
  }

 private:
  static constexpr off_t kWriteBackBytes = 8 << 20;

  int descriptor_;
  std::string path_;
  bool is_durable_ = true;
  off_t written_ = 0;
  off_t written_back_ = 0;
};

class LocalDisk final : public FileSystem {
 public:
  explicit LocalDisk(bool is_durable) : is_durable_(is_durable) {}

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& path) override {
    return LocalFile::Open(path, O_RDONLY);
  }

  absl::StatusOr<std::unique_ptr<File>> Create(const std::string& path) override {
    WS_ASSIGN_OR_RETURN(auto file, LocalFile::Open(path, O_RDWR | O_CREAT | O_TRUNC));
    if (!is_durable_) file->KeepInCache();
    return file;
  }

  absl::StatusOr<std::unique_ptr<File>> CreateScratch(const std::string& folder) override {
    const std::string path = folder + "/" + Hex(RandomId());
    WS_ASSIGN_OR_RETURN(auto file, LocalFile::Open(path, O_RDWR | O_CREAT | O_EXCL));
    WS_RETURN_IF_ERROR(Remove(path));
    file->KeepInCache();
    return file;
  }

  absl::StatusOr<std::unique_ptr<File>> Lock(const std::string& path) override {
    WS_ASSIGN_OR_RETURN(auto file, LocalFile::Open(path, O_RDWR | O_CREAT));
    if (flock(file->descriptor(), LOCK_EX | LOCK_NB) == 0) return file;
    if (errno == EWOULDBLOCK) return FailedPrecondition("{} is locked", Quoted(path));
    return SystemError("lock", path);
  }

  absl::Status Remove(const std::string& path) override {
    return Check(unlink(path.c_str()), "remove", path);
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    return Check(rename(from.c_str(), to.c_str()), "rename", from);
  }

  absl::Status Publish(const std::string& from, const std::string& to) override {
    // A link works on network file systems too, where RENAME_NOREPLACE does not.
    WS_RETURN_IF_ERROR(Check(link(from.c_str(), to.c_str()), "publish", to));
    return Remove(from);
  }

  absl::Status CreateFolder(const std::string& path) override {
    if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return absl::OkStatus();
    return SystemError("create", path);
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (!error) return names;
    errno = error.value();
    return SystemError("list", folder);
  }

  absl::Status SyncFolder(const std::string& folder) override {
    WS_ASSIGN_OR_RETURN(const auto file, LocalFile::Open(folder, O_RDONLY | O_DIRECTORY));
    return is_durable_ ? Check(fsync(file->descriptor()), "sync", folder) : absl::OkStatus();
  }

 private:
  bool is_durable_;
};

}  // namespace

FileSystem& LocalFileSystem() {
  static LocalDisk disk(/*is_durable=*/true);
  return disk;
}

FileSystem& ThrowawayFileSystem() {
  static LocalDisk disk(/*is_durable=*/false);
  return disk;
}

absl::Status ReadExactly(const File& file, uint64_t offset, MutableBytes out) {
  WS_ASSIGN_OR_RETURN(const size_t size, file.ReadAt(offset, out));
  if (size == out.size()) return absl::OkStatus();
  return DataLoss("the file is cut off before byte {}", offset + out.size());
}

}  // namespace warmstore
