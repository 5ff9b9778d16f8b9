#include "wire/rendezvous.h"

#include <sys/stat.h>

#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<LockFile> Rendezvous::Announce(const Announcement& announcement) const {
  WS_ASSIGN_OR_RETURN(LockFile file, Open("address"));
  // Written before it is locked, so that whoever sees the lock can read it whole.
  WS_RETURN_IF_ERROR(file.Write(announcement.address + "\n" + announcement.private_token));
  WS_RETURN_IF_ERROR(file.Set(LockFile::Mode::kExclusive));
  return file;
}

absl::StatusOr<std::optional<Announcement>> Rendezvous::FindServer() const {
  WS_ASSIGN_OR_RETURN(const LockFile file, Open("address"));
  if (file.HeldByOthers() == LockFile::Mode::kUnlocked) return std::nullopt;
  WS_ASSIGN_OR_RETURN(const std::string text, file.Read());
  const size_t line_end = text.rfind('\n');
  return Announcement{text.substr(0, line_end), text.substr(line_end + 1)};
}

absl::StatusOr<LockFile> Rendezvous::Open(const char* name) const {
  if (mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST) {
    return SystemError("create", folder_.native());
  }
  return LockFile::Open(folder_ / name);
}

}  // namespace warmstore
