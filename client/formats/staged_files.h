// Writes the user's files so that they appear complete or not at all.
//
// 1. Names and what is in their way are checked, before any source is asked for bytes.
// 2. Each file is written and synced in a hidden folder, ".warmstore-ID.tmp".
// 3. A new folder appears by one rename. In an existing one, the files to be replaced
//    move aside, last first, and the new ones then move in, last last.
// 4. The folder is synced, and only then are the replaced files removed.
//
// A failure undoes every step. A killed process leaves the hidden folder, and never a mix
// of old and new files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tensor/tensor_source.h"

namespace warmstore {

struct PlannedFile {
  // Borrows `contents`.
  static PlannedFile Holding(std::string name, std::string_view contents);

  std::string name;
  ByteSource write;  // Called once, after those of earlier files.
};

struct FilePlan {
  // Made if it is missing. An empty path is the current folder.
  std::filesystem::path folder;
  // End with the file that readers start from, such as an index.
  std::vector<PlannedFile> files;
  // Whether a file of another name would be mistaken for part of these. May be unset.
  std::function<bool(const std::string& name)> supersedes;
  bool overwrite = false;
};

// Returns INVALID_ARGUMENT for a name that is not one plain path component, and
// ALREADY_EXISTS if, without `overwrite`, a planned or superseded file exists.
// Replaces a link, not what it points to, and never a folder, pipe or device.
absl::Status WriteStagedFiles(const FilePlan& plan);

// The same for one small file.
absl::Status WriteStagedFile(const std::filesystem::path& path, std::string_view contents,
                             bool overwrite);

// Returns INVALID_ARGUMENT if `path` can only be a folder's, as "out/" or "..".
absl::StatusOr<std::string> FileNameOf(const std::filesystem::path& path);

}  // namespace warmstore
