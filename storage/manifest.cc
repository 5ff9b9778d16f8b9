#include "storage/manifest.h"

#include "proto/conversions.h"
#include "storage/sealed_record.h"
#include "tensor/errors.h"

namespace warmstore {

absl::Status PublishManifest(const StoreFolder& folder, const stored::Manifest& manifest,
                             StoreFolder::IfExists if_exists) {
  const auto write = [&](File& file) {
    return file.Append(AsBytes(Seal(kManifestMagic, manifest)));
  };
  WS_RETURN_IF_ERROR(folder.WriteWhole(folder.ManifestPath(manifest.version()), if_exists, write));
  return folder.files().SyncFolder(folder.ManifestFolder());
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

std::map<std::string, Extents> DataFilesOf(const stored::Manifest& manifest) {
  std::map<std::string, Extents> files;
  const auto add = [&](const stored::Segment& segment) {
    files[segment.file_id()].push_back({segment.offset(), StoredSize(segment)});
  };
  for (const stored::Tensor& tensor : manifest.tensors()) {
    for (const stored::Slice& slice : tensor.slices()) add(slice.segment());
    for (const stored::Patch& patch : tensor.patches()) {
      add(patch.row_ids());
      add(patch.rows());
    }
  }
  for (auto& [id, extents] : files) Unite(extents);
  return files;
}

}  // namespace warmstore
