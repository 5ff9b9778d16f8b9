#include "client/formats/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace warmstore {

absl::StatusOr<std::shared_ptr<InputFile>> InputFile::Open(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return SystemError("open", path.native());
  auto file = std::make_shared<InputFile>(descriptor, path, 0);
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return SystemError("examine", path.native());
  if (S_ISDIR(status.st_mode)) {
    return InvalidArgument("{} is a folder, not a file", Quoted(path.native()));
  }
  file->size_ = status.st_size;
  return file;
}

InputFile::~InputFile() { close(descriptor_); }

absl::Status InputFile::ReadAt(uint64_t offset, MutableBytes out) const {
  while (!out.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset)));
    if (count < 0) return SystemError("read", path_.native());
    if (count == 0) {
      return DataLoss("{} is cut off: it ends before byte {}", Quoted(path_.native()),
                      offset + out.size());
    }
    out = out.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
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
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(descriptor_, contents.data() + used, contents.size() - used));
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
