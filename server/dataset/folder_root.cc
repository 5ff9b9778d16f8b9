#include "server/dataset/folder_root.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "io/local_file.h"
#include "pipeline/digest.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

// A smaller file is known by its contents, and a larger one by its size and time.
constexpr size_t kLargestHashedFile = size_t{64} << 10;

}  // namespace

class FolderRoot::Handle {
 public:
  explicit Handle(int descriptor) : descriptor_(descriptor) {}
  Handle(Handle&& other) noexcept
      : status(other.status), descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Handle() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }
  // Names the very file, whatever becomes of its path.
  std::string link() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

  struct stat status{};

 private:
  int descriptor_;
};

absl::StatusOr<FolderRoot> FolderRoot::At(const std::string& path,
                                          const std::vector<fs::path>& secrets) {
  FolderRoot root;
  if (path.empty()) return root;
  std::error_code error;
  root.root_ = fs::canonical(path, error);
  if (error || !fs::is_directory(root.root_, error))
    return NotFound("the data root {} is not a folder", Quoted(path));
  for (const fs::path& secret : secrets) {
    if (!secret.empty())
      root.secrets_.push_back(fs::weakly_canonical(fs::absolute(secret, error), error));
  }
  root.alias_ = fs::absolute(path, error).lexically_normal();
  return root;
}

absl::StatusOr<fs::path> FolderRoot::Relative(std::string_view path) const {
  if (root_.empty()) {
    return FailedPrecondition(
        "this server reads no files; start it with --data-root, or give ws.open a data_root");
  }
  if (path.size() > PATH_MAX || path.find('\0') != std::string_view::npos)
    return InvalidArgument("{} is no path", Quoted(path));
  fs::path relative = (root_ / path).lexically_normal().lexically_relative(root_);
  if (LeadsUp(relative)) relative = fs::path(path).lexically_normal().lexically_relative(alias_);
  if (LeadsUp(relative)) return Outside(path);
  return relative;
}

absl::StatusOr<FolderRoot::Handle> FolderRoot::Locate(const fs::path& relative) const {
  // O_PATH neither waits for a pipe nor wakes a device.
  Handle handle(open((root_ / relative).c_str(), O_PATH | O_CLOEXEC));
  if (handle.descriptor() < 0 || fstat(handle.descriptor(), &handle.status) != 0) {
    return errno == ENOTDIR ? NotFound("there is no {}", Quoted(relative.native()))
                            : SystemError("open", relative.native());
  }
  std::error_code error;
  const fs::path place = fs::read_symlink(handle.link(), error);
  const auto holds_it = [&](const fs::path& folder) {
    return !LeadsUp(place.lexically_relative(folder));
  };
  if (!holds_it(root_)) return Outside(relative.native());
  if (std::ranges::any_of(secrets_, holds_it)) {
    return absl::PermissionDeniedError(
        fmt::format("{} is one of the server's secrets", Quoted(relative.native())));
  }
  return handle;
}

absl::Status FolderRoot::AddMatches(const fs::path& folder, const std::string& pattern,
                                    std::vector<std::string>& matches) const {
  const absl::StatusOr<Handle> handle = Locate(folder);
  if (absl::IsNotFound(handle.status()) || (handle.ok() && !S_ISDIR(handle->status.st_mode)))
    return absl::OkStatus();
  WS_RETURN_IF_ERROR(handle.status());
  std::error_code error;
  if (fs::exists(fs::symlink_status(fs::path(handle->link()) / pattern, error))) {
    matches.push_back(folder / pattern);
    return absl::OkStatus();
  }
  for (fs::directory_iterator entry(handle->link(), error), end; entry != end;
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0) matches.push_back(folder / name);
    if (matches.size() > kMaxMatches) return TooManyMatches();
  }
  return error ? FailedPrecondition("cannot list {}: {}", Quoted(folder.native()), error.message())
               : absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> FolderRoot::Glob(std::string_view pattern) {
  WS_ASSIGN_OR_RETURN(const fs::path relative, Relative(pattern));
  std::vector<std::string> matches = {""};
  for (const fs::path& part : relative) {
    for (const std::string& folder : std::exchange(matches, {}))
      WS_RETURN_IF_ERROR(AddMatches(folder, part, matches));
  }
  std::vector<std::string> files;
  for (std::string& match : matches) {
    WS_ASSIGN_OR_RETURN(const Handle handle, Locate(match));
    if (!S_ISDIR(handle.status.st_mode)) files.push_back(std::move(match));
  }
  if (files.empty()) return NoMatch(pattern);
  std::ranges::sort(files);
  return files;
}

absl::StatusOr<pipeline::DataFile> FolderRoot::Open(const std::string& path) {
  WS_ASSIGN_OR_RETURN(const fs::path relative, Relative(path));
  WS_ASSIGN_OR_RETURN(const Handle located, Locate(relative));
  const struct stat& status = located.status;
  if (!S_ISREG(status.st_mode)) return InvalidArgument("{} is not a regular file", Quoted(path));
  const int descriptor = open(located.link().c_str(), O_RDONLY | O_CLOEXEC);
  WS_RETURN_IF_ERROR(CheckSystemCall(descriptor, "open", path));
  const auto file = std::make_shared<const LocalFile>(descriptor, path);

  const auto size = static_cast<uint64_t>(status.st_size);
  uint64_t stamp =
      pipeline::Digest(pipeline::Digest(size, status.st_mtim.tv_sec), status.st_mtim.tv_nsec);
  if (size <= kLargestHashedFile) {
    std::string contents(size, 0);
    WS_RETURN_IF_ERROR(file->ReadAt(0, AsMutableBytes(contents)).status());
    stamp = pipeline::Digest(size, AsBytes(contents));
  }
  // A file that grows meanwhile is read as it was.
  return pipeline::DataFile{
      size, stamp, [file, size](uint64_t offset, MutableBytes out) {
        return file->ReadAt(offset, out.first(std::min(out.size(), size - std::min(size, offset))));
      }};
}

}  // namespace warmstore
