// What the formats share when they look for a checkpoint at a path.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace warmstore {

// The files from which one format could open what the user named.
struct Candidates {
  static Candidates Exactly(std::filesystem::path file) { return {{std::move(file)}, true}; }

  std::vector<std::filesystem::path> files;
  // The path or the format's conventions single out one file, whatever else is beside it.
  bool exact = false;
};

// Both follow links, and give false for a path that cannot be examined.
bool IsFile(const std::filesystem::path& path);
bool IsFolder(const std::filesystem::path& path);

// What `folder` holds besides folders, sorted. An empty path is the current folder.
absl::StatusOr<std::vector<std::filesystem::path>> ListFiles(const std::filesystem::path& folder);

// The first few file names, quoted, for messages.
std::string QuotedNames(const std::vector<std::filesystem::path>& files);

}  // namespace warmstore
