#include "storage/compaction.h"

#include "storage/sealed_record.h"
#include "tensor/errors.h"

namespace warmstore {

absl::Status CompactDataFile(const StoreFolder& folder, CatalogView& catalog,
                             const std::string& file_id, double dead_fraction,
                             absl::FunctionRef<absl::Status()> proceed) {
  constexpr uint64_t kCopyBytes = uint64_t{1} << 20;
  WS_ASSIGN_OR_RETURN(const auto old_file, DataFile::Open(folder, file_id));
  WS_ASSIGN_OR_RETURN(const uint64_t size, old_file->ContentSize());
  const uint64_t too_much =
      size - static_cast<uint64_t>(static_cast<double>(size) * dead_fraction) + 1;
  WS_ASSIGN_OR_RETURN(Extents used, catalog.UsedExtents(file_id, std::min(size, too_much)));
  if (used.empty() || Unite(used) >= std::min(size, too_much)) return absl::OkStatus();

  stored::DataFileHeader header;
  header.set_file_id(file_id);
  for (const Extent& extent : used) {
    stored::DataFileHeader::Extent& kept = *header.add_kept();
    kept.set_offset(extent.offset);
    kept.set_size(extent.size);
  }
  // Checksums are copied as they are, so any damage can still be found.
  const auto copy = [&](File& new_file) -> absl::Status {
    WS_RETURN_IF_ERROR(new_file.Append(AsBytes(Seal(kDataFileMagic, header))));
    Buffer window;
    for (const Extent& extent : used) {
      WS_ASSIGN_OR_RETURN(const uint64_t position, old_file->Locate(extent));
      for (uint64_t done = 0; done < extent.size; done += window.size()) {
        WS_RETURN_IF_ERROR(proceed());
        window.Resize(std::min(kCopyBytes, extent.size - done));
        WS_RETURN_IF_ERROR(ReadExactly(old_file->file(), position + done, AsMutableBytes(window)));
        WS_RETURN_IF_ERROR(new_file.Append(AsBytes(window)));
      }
    }
    return absl::OkStatus();
  };
  return folder.WriteWhole(folder.DataFilePath(file_id), StoreFolder::IfExists::kReplace, copy);
}

}  // namespace warmstore
