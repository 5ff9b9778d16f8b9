#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "server/dataset/data_root.h"

namespace warmstore {

// What counts is where an opened file really lies, so no link leads out.
class FolderRoot final : public DataRoot {
 public:
  // An empty path allows no file. `secrets` are files and folders that it never allows.
  static absl::StatusOr<FolderRoot> At(const std::string& path,
                                       const std::vector<std::filesystem::path>& secrets);

  std::string path() const override { return root_; }
  absl::StatusOr<std::vector<std::string>> Glob(std::string_view pattern) override;
  absl::StatusOr<pipeline::DataFile> Open(const std::string& path) override;

 private:
  class Handle;

  absl::StatusOr<std::filesystem::path> Relative(std::string_view path) const;
  absl::StatusOr<Handle> Locate(const std::filesystem::path& relative) const;
  absl::Status AddMatches(const std::filesystem::path& folder, const std::string& pattern,
                          std::vector<std::string>& matches) const;

  std::vector<std::filesystem::path> secrets_;
  std::filesystem::path root_;
  std::filesystem::path alias_;  // As it was given, which may lead through links.
};

}  // namespace warmstore
