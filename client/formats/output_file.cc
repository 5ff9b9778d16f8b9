#include "client/formats/output_file.h"

#include <fcntl.h>

#include "io/bulk_writer.h"
#include "io/local_file.h"

namespace warmstore {

absl::Status WriteNewFile(const std::filesystem::path& path, const std::filesystem::path& shown_as,
                          const ByteSource& source) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  WS_RETURN_IF_ERROR(CheckSystemCall(descriptor, "create", shown_as.native()));
  BulkWriter writer(std::make_unique<LocalFile>(descriptor, shown_as));
  WS_RETURN_IF_ERROR(source(writer));
  WS_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, std::move(writer).Finish());
  return file->Sync();
}

}  // namespace warmstore
