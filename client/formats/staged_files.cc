#include "client/formats/staged_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "client/formats/candidates.h"
#include "client/formats/output_file.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

// True for a dangling link too.
bool Exists(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0;
}

fs::path ParentOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

bool IsPlainName(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name.size() <= NAME_MAX &&
         name.find('/') == std::string_view::npos && name.find('\0') == std::string_view::npos;
}

absl::Status CheckNames(const FilePlan& plan) {
  std::set<std::string_view> names;
  for (const PlannedFile& file : plan.files) {
    if (!IsPlainName(file.name)) {
      return InvalidArgument("{} is not a plain file name", Quoted(file.name));
    }
    if (!names.insert(file.name).second) {
      return InvalidArgument("two files are named {}", Quoted(file.name));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckReplaceable(const fs::path& path, bool overwrite) {
  std::error_code ignored;
  // /dev/stdout is such a link, and passes for a file when output is redirected to one.
  const bool is_descriptor = fs::read_symlink(path, ignored).native().starts_with("/proc/");
  if (is_descriptor || (fs::exists(path, ignored) && !IsFile(path))) {
    return FailedPrecondition("{} is {}, not a file. Choose another path", Quoted(path.native()),
                              IsFolder(path) ? "a folder" : "a pipe or a device");
  }
  if (overwrite) return absl::OkStatus();
  return AlreadyExists("{} already exists. Choose another path, or ask to overwrite it",
                       Quoted(path.native()));
}

// The names of the files that must make way, in the order in which they should.
absl::StatusOr<std::vector<std::string>> FindReplaced(const FilePlan& plan) {
  std::vector<std::string> names;
  std::set<std::string> planned;
  for (auto file = plan.files.rbegin(); file != plan.files.rend(); ++file) {
    planned.insert(file->name);
    if (Exists(plan.folder / file->name)) names.push_back(file->name);
  }
  if (plan.supersedes && (plan.folder.empty() || IsFolder(plan.folder))) {
    WS_ASSIGN_OR_RETURN(const std::vector<fs::path> present, ListFiles(plan.folder));
    for (const fs::path& path : present) {
      const std::string name = path.filename();
      if (!planned.contains(name) && plan.supersedes(name)) names.push_back(name);
    }
  }
  for (const std::string& name : names) {
    WS_RETURN_IF_ERROR(CheckReplaceable(plan.folder / name, plan.overwrite));
  }
  return names;
}

absl::Status SyncFolder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // A folder that may be written but not read cannot be synced, nor can any on some mounts.
  if (descriptor < 0) {
    return errno == EACCES ? absl::OkStatus() : SystemError("open", folder.native());
  }
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  if (fsync(descriptor) == 0 || errno == EINVAL) return absl::OkStatus();
  return SystemError("sync", folder.native());
}

// Sets errno if it gives false.
bool RenameToNewName(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  if (errno != EINVAL && errno != ENOSYS) return false;
  // Network file systems lack that flag. Most have links, which never replace either.
  if (link(from.c_str(), to.c_str()) == 0) return unlink(from.c_str()) == 0;
  if (!Exists(to)) return rename(from.c_str(), to.c_str()) == 0;
  errno = EEXIST;
  return false;
}

// Carries out a plan, and undoes whatever it did unless it got to the end.
class Staging {
 public:
  explicit Staging(const FilePlan& plan)
      : plan_(plan), folder_(plan.folder.empty() ? "." : plan.folder) {
    while (folder_.has_relative_path() && folder_.has_parent_path() &&
           (!folder_.has_filename() || folder_.filename() == ".")) {
      folder_ = folder_.parent_path();
    }
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  ~Staging() {
    for (; !moves_.empty(); moves_.pop_back()) {
      // The hidden folder may now hold the only copy of the user's files.
      if (!RenameToNewName(moves_.back().to, moves_.back().from)) return;
    }
    std::error_code ignored;
    if (!hidden_.empty()) fs::remove_all(hidden_, ignored);
    for (; !made_.empty(); made_.pop_back()) rmdir(made_.back().c_str());
  }

  absl::Status Run() {
    const bool is_new = !Exists(folder_);
    // The nearest place that is sure to be on the same file system.
    const fs::path home = is_new ? ParentOf(folder_) : folder_;
    WS_RETURN_IF_ERROR(MakeFolders(home));
    WS_RETURN_IF_ERROR(WriteFiles(home));
    if (is_new) WS_RETURN_IF_ERROR(SyncFolder(fresh()));
    // Another process may have made the folder meanwhile.
    if (!is_new || !Move(fresh(), folder_)) WS_RETURN_IF_ERROR(MoveIntoFolder());
    if (is_new) WS_RETURN_IF_ERROR(SyncFolder(home));
    moves_.clear();
    made_.clear();
    return absl::OkStatus();
  }

 private:
  struct Moved {
    fs::path from;
    fs::path to;
  };

  fs::path fresh() const { return hidden_ / "new"; }
  fs::path replaced() const { return hidden_ / "old"; }

  absl::Status MakeFolders(const fs::path& folder) {
    if (IsFolder(folder)) return absl::OkStatus();
    if (Exists(folder)) return FailedPrecondition("{} is not a folder", Quoted(folder.native()));
    const fs::path parent = ParentOf(folder);
    if (parent != folder) WS_RETURN_IF_ERROR(MakeFolders(parent));
    if (mkdir(folder.c_str(), 0777) != 0) {
      return errno == EEXIST ? absl::OkStatus() : SystemError("create", folder.native());
    }
    made_.push_back(folder);
    return SyncFolder(parent);
  }

  absl::Status WriteFiles(const fs::path& home) {
    const fs::path hidden = home / fmt::format(".warmstore-{}.tmp", Hex(RandomId()));
    if (mkdir(hidden.c_str(), 0777) != 0) return SystemError("write in", home.native());
    hidden_ = hidden;
    if (mkdir(fresh().c_str(), 0777) != 0 || mkdir(replaced().c_str(), 0777) != 0) {
      return SystemError("write in", home.native());
    }
    for (const PlannedFile& file : plan_.files) {
      WS_RETURN_IF_ERROR(WriteNewFile(fresh() / file.name, plan_.folder / file.name, file.write));
    }
    return absl::OkStatus();
  }

  absl::Status MoveIntoFolder() {
    // Writing may have taken minutes, so look again.
    WS_ASSIGN_OR_RETURN(const std::vector<std::string> old, FindReplaced(plan_));
    if (plan_.files.size() == 1 && old.size() == 1 && old[0] == plan_.files[0].name) {
      // One file can take another's place with no moment at which neither is there.
      const fs::path path = plan_.folder / old[0];
      if (rename((fresh() / old[0]).c_str(), path.c_str()) != 0) {
        return SystemError("replace", path.native());
      }
      return SyncFolder(folder_);
    }
    for (const std::string& name : old) {
      const fs::path path = plan_.folder / name;
      if (!Move(path, replaced() / name)) return SystemError("replace", path.native());
    }
    for (const PlannedFile& file : plan_.files) {
      const fs::path path = plan_.folder / file.name;
      if (!Move(fresh() / file.name, path)) return SystemError("create", path.native());
    }
    return SyncFolder(folder_);
  }

  bool Move(const fs::path& from, const fs::path& to) {
    if (!RenameToNewName(from, to)) return false;
    moves_.push_back({from, to});
    return true;
  }

  const FilePlan& plan_;
  fs::path folder_;  // Ends in its own name, unlike "out/".
  fs::path hidden_;
  std::vector<fs::path> made_;
  std::vector<Moved> moves_;
};

}  // namespace

PlannedFile PlannedFile::Holding(std::string name, std::string_view contents) {
  return {std::move(name), [contents](ByteSink& sink) { return sink.Append(AsBytes(contents)); }};
}

absl::Status WriteStagedFiles(const FilePlan& plan) {
  WS_RETURN_IF_ERROR(CheckNames(plan));
  WS_RETURN_IF_ERROR(FindReplaced(plan).status());
  return Staging(plan).Run();
}

absl::Status WriteStagedFile(const fs::path& path, std::string_view contents, bool overwrite) {
  WS_ASSIGN_OR_RETURN(std::string name, FileNameOf(path));
  return WriteStagedFiles({.folder = path.parent_path(),
                           .files = {PlannedFile::Holding(std::move(name), contents)},
                           .overwrite = overwrite});
}

absl::StatusOr<std::string> FileNameOf(const fs::path& path) {
  std::string name = path.filename();
  if (IsPlainName(name)) return name;
  return InvalidArgument("{} does not end in a file name", Quoted(path.native()));
}

}  // namespace warmstore
