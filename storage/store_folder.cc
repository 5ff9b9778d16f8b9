#include "storage/store_folder.h"

#include <algorithm>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "proto/conversions.h"
#include "storage/ref.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr const char* kFormatPrefix = "warmstore format ";

// What a folder may hold before it is a store.
bool IsHarmless(std::string_view name) {
  return name == "LOCK" || name == "FORMAT.new" || name == "run" || name == "lost+found" ||
         name.starts_with('.');
}

absl::Status CreateWithParents(FileSystem& files, const std::filesystem::path& folder) {
  if (!absl::IsNotFound(files.List(folder).status())) return absl::OkStatus();
  WS_RETURN_IF_ERROR(CreateWithParents(files, folder.parent_path()));
  return files.CreateFolder(folder);
}

// Any of them may have been made by a client, or by a start-up that was cut short.
absl::Status SyncParents(FileSystem& files, const std::string& root) {
  std::string parent = root;
  for (auto depth = std::ranges::count(root, '/'); depth > 0; --depth) {
    const absl::Status status = files.SyncFolder(parent += "/..");
    // A folder that this user cannot read, or that cannot be synced, is not one of those.
    if (absl::IsPermissionDenied(status) || absl::IsInvalidArgument(status) ||
        absl::IsUnimplemented(status)) {
      break;
    }
    WS_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<StoreFolder>> StoreFolder::Open(FileSystem& files, std::string root,
                                                               Use use) {
  if (root.empty()) return InvalidArgument("the store's path is empty");
  root = std::filesystem::absolute(root);
  WS_RETURN_IF_ERROR(CreateWithParents(files, root));
  WS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(root));
  const bool is_new = std::ranges::find(names, "FORMAT") == names.end();
  if (const auto stranger = std::ranges::find_if_not(names, IsHarmless);
      is_new && stranger != names.end()) {
    return FailedPrecondition("{} is not a store, and holds {}; choose a new or empty folder",
                              Quoted(root), Quoted(*stranger));
  }

  std::unique_ptr<StoreFolder> folder(new StoreFolder(files, root));
  absl::StatusOr<std::unique_ptr<File>> lock = files.Lock(root + "/LOCK");
  if (absl::IsFailedPrecondition(lock.status())) {
    return FailedPrecondition("another server is using the store {}; connect to it, or stop it",
                              Quoted(root));
  }
  WS_ASSIGN_OR_RETURN(folder->lock_, std::move(lock));
  WS_RETURN_IF_ERROR(is_new ? folder->WriteFormat() : folder->CheckFormat());
  WS_RETURN_IF_ERROR(folder->CreateFolders());
  WS_RETURN_IF_ERROR(folder->Empty(folder->ScratchFolder()));
  if (use == Use::kReplica) {
    WS_RETURN_IF_ERROR(folder->MarkAsReplica());
  } else if (std::ranges::count(names, "REPLICA") > 0) {
    return FailedPrecondition(
        "{} is a replica's folder, whose versions are in a bucket; serve it with --objects",
        Quoted(root));
  }
  return folder;
}

absl::Status StoreFolder::MarkAsReplica() const {
  WS_ASSIGN_OR_RETURN(const std::vector<std::string> manifests, files_.List(ManifestFolder()));
  if (manifests.empty()) return files_.Create(root_ + "/REPLICA").status();
  return FailedPrecondition(
      "the store {} holds versions of its own; give the replica another folder, and move them "
      "with `warmstore copy`",
      Quoted(root_));
}

absl::Status StoreFolder::CheckFormat() const {
  WS_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, files_.Open(root_ + "/FORMAT"));
  std::string text(64, '\0');
  WS_ASSIGN_OR_RETURN(const size_t size, file->ReadAt(0, AsMutableBytes(text)));
  absl::string_view number(text.data(), size);
  uint32_t version = 0;
  if (!absl::ConsumePrefix(&number, kFormatPrefix) || !absl::SimpleAtoi(number, &version)) {
    return DataLoss("the file FORMAT in {} should read \"{}N\"", Quoted(root_), kFormatPrefix);
  }
  if (version <= kFormatVersion) return absl::OkStatus();
  return FailedPrecondition(
      "the store {} has format {}, and this warmstore reads up to {}; upgrade", Quoted(root_),
      version, kFormatVersion);
}

absl::Status StoreFolder::WriteFormat() const {
  // First, because no later start-up does it once FORMAT is there.
  WS_RETURN_IF_ERROR(SyncParents(files_, root_));
  WS_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, files_.Create(root_ + "/FORMAT.new"));
  WS_RETURN_IF_ERROR(file->Append(AsBytes(fmt::format("{}{}\n", kFormatPrefix, kFormatVersion))));
  WS_RETURN_IF_ERROR(file->Sync());
  return files_.Rename(root_ + "/FORMAT.new", root_ + "/FORMAT");
}

absl::Status StoreFolder::CreateFolders() const {
  // Should the folders outlast FORMAT in a power cut, the store would be refused.
  WS_RETURN_IF_ERROR(files_.SyncFolder(root_));
  // Without the manifests every data file would look like garbage.
  if (absl::IsNotFound(files_.List(ManifestFolder()).status()) &&
      !files_.List(DataFolder()).value_or(std::vector<std::string>()).empty()) {
    return DataLoss("the store {} has data files but no manifests folder; restore it",
                    Quoted(root_));
  }
  for (const std::string& path :
       {ManifestFolder(), DataFolder(), CatalogFolder(), PolicyFolder(), ScratchFolder()}) {
    WS_RETURN_IF_ERROR(files_.CreateFolder(path));
  }
  return files_.SyncFolder(root_);
}

std::string StoreFolder::DataFilePath(std::string_view file_id) const {
  return DataFolder() + "/" + Hex(file_id);
}

std::string StoreFolder::ManifestPath(const v1::VersionInfo& version) const {
  return fmt::format("{}/{}.{}", ManifestFolder(), RefOf(version), Hex(version.id()));
}

absl::Status StoreFolder::WriteWhole(const std::string& path, IfExists if_exists,
                                     absl::FunctionRef<absl::Status(File&)> write) const {
  const std::string draft = ScratchFolder() + "/" + Hex(RandomId());
  absl::Cleanup remove_draft = [&] { files_.Remove(draft).IgnoreError(); };
  WS_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, files_.Create(draft));
  WS_RETURN_IF_ERROR(write(*file));
  WS_RETURN_IF_ERROR(file->Sync());
  WS_RETURN_IF_ERROR(if_exists == IfExists::kFail ? files_.Publish(draft, path)
                                                  : files_.Rename(draft, path));
  std::move(remove_draft).Cancel();
  return absl::OkStatus();
}

std::optional<std::string> StoreFolder::ParseDataFileName(std::string_view name) {
  if (name.size() != 2 * kIdBytes || !std::ranges::all_of(name, absl::ascii_isxdigit)) {
    return std::nullopt;
  }
  return absl::HexStringToBytes({name.data(), name.size()});
}

std::optional<v1::VersionInfo> StoreFolder::ParseManifestName(std::string_view name) {
  const size_t dot = name.rfind('.');
  const absl::StatusOr<Ref> ref = Ref::Parse(name.substr(0, dot));
  const std::optional<std::string> id = ParseDataFileName(name.substr(dot + 1));
  if (!ref.ok() || !ref->step || !id) return std::nullopt;
  v1::VersionInfo version;
  version.set_name(ref->name);
  version.set_step(*ref->step);
  version.set_id(*id);
  return version;
}

absl::Status StoreFolder::Empty(const std::string& folder) const {
  WS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(folder));
  for (const std::string& name : names) {
    WS_RETURN_IF_ERROR(files_.Remove(fmt::format("{}/{}", folder, name)));
  }
  return absl::OkStatus();
}

}  // namespace warmstore
