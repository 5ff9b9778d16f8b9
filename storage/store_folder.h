#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "storage/file_system.h"
#include "warmstore_bundle.pb.h"

namespace warmstore {

// The newest format that this program reads, and the one that it writes.
inline constexpr uint32_t kFormatVersion = 1;

// A store's folder, locked for this process. It alone knows the files' names.
class StoreFolder {
 public:
  // Makes a store of a missing or empty folder. Refuses one that holds anything
  // else, that is in use, or whose format is newer. A replica's folder holds no
  // versions, and neither kind is taken for the other.
  enum class Use : uint8_t { kWholeStore, kReplica };
  static absl::StatusOr<std::unique_ptr<StoreFolder>> Open(FileSystem& files, std::string root,
                                                           Use use = Use::kWholeStore);

  FileSystem& files() const { return files_; }

  std::string CatalogFolder() const { return root_ + "/catalog"; }
  std::string DataFolder() const { return root_ + "/data"; }
  std::string ManifestFolder() const { return root_ + "/manifests"; }
  std::string PolicyFolder() const { return root_ + "/policies"; }
  // Made by a repair, for files that nothing accounts for.
  std::string DamagedFolder() const { return root_ + "/damaged"; }
  // Emptied at start-up.
  std::string ScratchFolder() const { return root_ + "/scratch"; }

  std::string DataFilePath(std::string_view file_id) const;
  std::string ManifestPath(const v1::VersionInfo& version) const;
  std::string PolicyPath(const std::string& bundle) const { return PolicyFolder() + "/" + bundle; }

  // Has `write` fill a scratch file, syncs it, and renames it to `path`, whose
  // folder is left to sync. A failure leaves nothing behind.
  enum class IfExists : uint8_t { kFail, kReplace };
  absl::Status WriteWhole(const std::string& path, IfExists if_exists,
                          absl::FunctionRef<absl::Status(File&)> write) const;

  // The reverse, from a file's base name. They give nothing for a stranger.
  static std::optional<std::string> ParseDataFileName(std::string_view name);
  static std::optional<v1::VersionInfo> ParseManifestName(std::string_view name);

  // Removes the files directly inside `folder`.
  absl::Status Empty(const std::string& folder) const;

 private:
  StoreFolder(FileSystem& files, std::string root) : files_(files), root_(std::move(root)) {}

  absl::Status CheckFormat() const;
  absl::Status WriteFormat() const;
  absl::Status CreateFolders() const;
  absl::Status MarkAsReplica() const;

  FileSystem& files_;
  std::string root_;
  std::unique_ptr<File> lock_;
};

}  // namespace warmstore
