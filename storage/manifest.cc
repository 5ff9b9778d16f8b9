#include "storage/manifest.h"

#include <set>

#include "absl/cleanup/cleanup.h"
#include "proto/conversions.h"
#include "storage/sealed_record.h"
#include "tensor/errors.h"

namespace warmstore {

absl::Status PublishManifest(const StoreFolder& folder, const stored::Manifest& manifest) {
  FileSystem& files = folder.files();
  const std::string draft = folder.NewScratchPath();
  absl::Cleanup remove_draft = [&] { files.Remove(draft).IgnoreError(); };
  WS_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, files.Create(draft));
  WS_RETURN_IF_ERROR(file->Append(AsBytes(Seal(kManifestMagic, manifest))));
  WS_RETURN_IF_ERROR(file->Sync());
  WS_RETURN_IF_ERROR(files.Publish(draft, folder.ManifestPath(manifest.version())));
  std::move(remove_draft).Cancel();
  return files.SyncFolder(folder.ManifestFolder());
}

absl::Status RemoveManifest(const StoreFolder& folder, const v1::VersionInfo& version) {
  const absl::Status status = folder.files().Remove(folder.ManifestPath(version));
  if (!absl::IsNotFound(status)) WS_RETURN_IF_ERROR(status);
  return folder.files().SyncFolder(folder.ManifestFolder());
}

absl::StatusOr<stored::Manifest> ReadManifest(const StoreFolder& folder,
                                              const v1::VersionInfo& version) {
  const std::string path = folder.ManifestPath(version);
  WS_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, folder.files().Open(path));
  stored::Manifest manifest;
  WS_RETURN_IF_ERROR(Annotate(Unseal(kManifestMagic, *file, manifest).status(), Quoted(path)));
  if (folder.ManifestPath(manifest.version()) != path) {
    return DataLoss("{} is the manifest of another version, {}", Quoted(path),
                    RefOf(manifest.version()));
  }
  return manifest;
}

std::vector<std::string> DataFilesOf(const stored::Manifest& manifest) {
  std::set<std::string_view> ids;
  for (const stored::Tensor& tensor : manifest.tensors()) {
    for (const stored::Slice& slice : tensor.slices()) ids.insert(slice.segment().file_id());
    for (const stored::Patch& patch : tensor.patches()) {
      ids.insert(patch.row_ids().file_id());
      ids.insert(patch.rows().file_id());
    }
  }
  return {ids.begin(), ids.end()};
}

}  // namespace warmstore
