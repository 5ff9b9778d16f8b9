#include "client/formats/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "tensor/buffer.h"

namespace warmstore {
namespace {

constexpr size_t kWriteBytes = size_t{1} << 20;
constexpr off_t kWriteBackBytes = off_t{8} << 20;

class FileSink final : public ByteSink {
 public:
  FileSink(int descriptor, std::string_view name) : descriptor_(descriptor), name_(name) {}

  absl::StatusOr<MutableBytes> Extend(size_t size) override {
    if (used_ >= kWriteBytes) WS_RETURN_IF_ERROR(Write(kWriteBytes));
    if (size > kMaxLoanBytes) return Internal("{} bytes are too many to lend at once", size);
    used_ += size;
    return MutableBytes(buffer_.data() + used_ - size, size);
  }

  absl::Status Finish() {
    WS_RETURN_IF_ERROR(Write(used_));
    return fdatasync(descriptor_) == 0 ? absl::OkStatus() : SystemError("sync", name_);
  }

 private:
  // Keeps what follows the first `size` bytes, so that writes start on page boundaries.
  absl::Status Write(size_t size) {
    for (size_t done = 0; done < size;) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(write(descriptor_, buffer_.data() + done, size - done));
      if (count < 0) return SystemError("write", name_);
      done += count;
      written_ += count;
    }
    used_ -= size;
    std::memmove(buffer_.data(), buffer_.data() + size, used_);
    if (written_ - written_back_ >= kWriteBackBytes) {
      // Lets the disk work while the source does. Any failure shows in the final sync.
      sync_file_range(descriptor_, written_back_, written_ - written_back_, SYNC_FILE_RANGE_WRITE);
      written_back_ = written_;
    }
    return absl::OkStatus();
  }

  int descriptor_;
  std::string_view name_;
  Buffer buffer_{kWriteBytes + kMaxLoanBytes};
  size_t used_ = 0;
  off_t written_ = 0;
  off_t written_back_ = 0;
};

}  // namespace

absl::Status WriteNewFile(const std::filesystem::path& path, const std::filesystem::path& shown_as,
                          const ByteSource& source) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return SystemError("create", shown_as.native());
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  FileSink sink(descriptor, shown_as.native());
  WS_RETURN_IF_ERROR(source(sink));
  return sink.Finish();
}

}  // namespace warmstore
