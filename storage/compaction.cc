#include "storage/compaction.h"

#include "storage/sealed_record.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<Extents> FindExtentsToKeep(const DataFile& file, CatalogView& catalog,
                                          double dead_fraction) {
  WS_ASSIGN_OR_RETURN(const uint64_t size, file.ContentSize());
  const uint64_t too_much =
      std::min(size, size - static_cast<uint64_t>(static_cast<double>(size) * dead_fraction) + 1);
  WS_ASSIGN_OR_RETURN(Extents used, catalog.UsedExtents(file.id(), too_much));
  if (Unite(used) >= too_much) used.clear();
  return used;
}

// Checksums are copied as they are, so any damage can still be found.
absl::Status CopyExtents(const DataFile& old_file, const Extents& kept, const std::string& file_id,
                         File& new_file, absl::FunctionRef<absl::Status()> proceed) {
  constexpr uint64_t kCopyBytes = uint64_t{1} << 20;
  stored::DataFileHeader header;
  header.set_file_id(file_id);
  for (const Extent& extent : kept) {
    stored::DataFileHeader::Extent& entry = *header.add_kept();
    entry.set_offset(extent.offset);
    entry.set_size(extent.size);
  }
  WS_RETURN_IF_ERROR(new_file.Append(AsBytes(Seal(kDataFileMagic, header))));
  // Or damage to a cached copy would pass into the new file.
  old_file.file().ForgetCopies();
  Buffer window;
  for (const Extent& extent : kept) {
    WS_ASSIGN_OR_RETURN(const uint64_t position, old_file.Locate(extent));
    for (uint64_t done = 0; done < extent.size; done += window.size()) {
      WS_RETURN_IF_ERROR(proceed());
      window.Resize(std::min(kCopyBytes, extent.size - done));
      WS_RETURN_IF_ERROR(ReadExactly(old_file.file(), position + done, AsMutableBytes(window)));
      WS_RETURN_IF_ERROR(new_file.Append(AsBytes(window)));
    }
  }
  return absl::OkStatus();
}

}  // namespace warmstore
