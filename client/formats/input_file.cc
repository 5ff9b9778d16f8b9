#include "client/formats/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace warmstore {

absl::StatusOr<std::shared_ptr<InputFile>> InputFile::Open(const std::filesystem::path& path) {
  WS_ASSIGN_OR_RETURN(std::unique_ptr<LocalFile> file, LocalFile::Open(path, O_RDONLY));
  struct stat status{};
  WS_RETURN_IF_ERROR(CheckSystemCall(fstat(file->descriptor(), &status), "examine", path.native()));
  if (S_ISDIR(status.st_mode)) {
    return InvalidArgument("{} is a folder, not a file", Quoted(path.native()));
  }
  return std::make_shared<InputFile>(std::move(file), path, status.st_size);
}

absl::Status InputFile::ReadAt(uint64_t offset, MutableBytes out) const {
  WS_ASSIGN_OR_RETURN(const size_t size, file_->ReadAt(offset, out));
  if (size == out.size()) return absl::OkStatus();
  return DataLoss("{} is cut off: it ends before byte {}", Quoted(path_.native()),
                  offset + out.size());
}

absl::Status InputFile::CopyTo(uint64_t offset, uint64_t size, ByteSink& sink) const {
  for (uint64_t done = 0; done < size;) {
    WS_ASSIGN_OR_RETURN(const MutableBytes room, sink.Extend(std::min(size - done, kMaxLoanBytes)));
    WS_RETURN_IF_ERROR(ReadAt(offset + done, room));
    done += room.size();
  }
  return absl::OkStatus();
}

absl::StatusOr<Buffer> InputFile::ReadToEnd() const {
  constexpr size_t kSpare = 4096;
  Buffer contents(size_ + kSpare);
  for (size_t used = 0;;) {
    if (used == contents.size()) contents.Resize(2 * used);
    const ssize_t count = TEMP_FAILURE_RETRY(
        read(file_->descriptor(), contents.data() + used, contents.size() - used));
    if (count < 0) return SystemError("read", path_.native());
    if (count == 0) {
      contents.Resize(used);
      return contents;
    }
    used += count;
  }
}

absl::StatusOr<Buffer> ReadWholeFile(const std::filesystem::path& path) {
  WS_ASSIGN_OR_RETURN(const std::shared_ptr<InputFile> file, InputFile::Open(path));
  return file->ReadToEnd();
}

}  // namespace warmstore
