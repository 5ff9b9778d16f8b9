#include "storage/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "io/local_file.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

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
    return CheckSystemCall(unlink(path.c_str()), "remove", path);
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    return CheckSystemCall(rename(from.c_str(), to.c_str()), "rename", from);
  }

  absl::Status Publish(const std::string& from, const std::string& to) override {
    // A link works on network file systems too, where RENAME_NOREPLACE does not.
    WS_RETURN_IF_ERROR(CheckSystemCall(link(from.c_str(), to.c_str()), "publish", to));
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
    return is_durable_ ? CheckSystemCall(fsync(file->descriptor()), "sync", folder)
                       : absl::OkStatus();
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

}  // namespace warmstore
