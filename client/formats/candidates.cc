#include "client/formats/candidates.h"

#include <algorithm>

#include "tensor/errors.h"

namespace warmstore {

namespace fs = std::filesystem;

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

absl::StatusOr<std::vector<fs::path>> ListFiles(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::path name = entry->path().filename();
    // Archives made on macOS have a "._NAME" of attributes beside each file.
    if (name.native().starts_with("._")) continue;
    std::error_code ignored;
    if (!entry->is_directory(ignored)) files.push_back(folder / name);
  }
  if (error) {
    return absl::ErrnoToStatus(error.value(),
                               fmt::format("cannot list {}", Quoted(folder.native())));
  }
  std::ranges::sort(files);
  return files;
}

std::string QuotedNames(const std::vector<fs::path>& files) {
  constexpr size_t kMostNames = 8;
  std::string names;
  for (size_t i = 0; i < std::min(files.size(), kMostNames); ++i) {
    names += (i == 0 ? "" : ", ") + Quoted(files[i].filename().native());
  }
  if (files.size() > kMostNames) names += fmt::format(" and {} more", files.size() - kMostNames);
  return names;
}

}  // namespace warmstore
