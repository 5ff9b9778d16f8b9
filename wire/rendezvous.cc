#include "wire/rendezvous.h"

#include <sys/stat.h>

#include "absl/strings/str_split.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<LockFile> Rendezvous::Announce(const Announcement& announcement) const {
  WS_ASSIGN_OR_RETURN(LockFile file, Open("address"));
  // Written before it is locked, so that whoever sees the lock can read it whole.
  WS_RETURN_IF_ERROR(file.Write(announcement.address + '\0' + announcement.private_token + '\0' +
                                announcement.data_root));
  WS_RETURN_IF_ERROR(file.Set(LockFile::Mode::kExclusive));
  return file;
}

absl::StatusOr<std::optional<Announcement>> Rendezvous::FindServer() const {
  WS_ASSIGN_OR_RETURN(const LockFile file, Open("address"));
  if (file.HeldByOthers() == LockFile::Mode::kUnlocked) return std::nullopt;
  WS_ASSIGN_OR_RETURN(const std::string text, file.Read());
  std::vector<std::string> parts = absl::StrSplit(text, '\0');
  parts.resize(3);
  return Announcement{parts[0], parts[1], parts[2]};
}

absl::StatusOr<LockFile> Rendezvous::Open(const char* name) const {
  if (mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST) {
    return SystemError("create", folder_.native());
  }
  return LockFile::Open(folder_ / name);
}

}  // namespace warmstore
