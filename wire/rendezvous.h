// How the users of a store's folder find its server, and how a private server
// knows that they have all gone. Everything rests on file locks, which the
// kernel releases however a process ends.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "wire/lock_file.h"

namespace warmstore {

inline constexpr const char* kDefaultAddress = "127.0.0.1:7070";

// A store whose folder is named so is never synced, as its maker will remove it.
inline constexpr const char* kThrowawayPrefix = ".warmstore-scratch-";

struct Announcement {
  std::string address;
  std::string private_token;  // Empty unless the server is private.
  std::string data_root;
};

class Rendezvous {
 public:
  explicit Rendezvous(const std::filesystem::path& store) : folder_(store / "run") {}

  const std::filesystem::path& folder() const { return folder_; }

  // Each user holds this shared. A private server ends when it gets it exclusively.
  absl::StatusOr<LockFile> OpenUsersLock() const { return Open("users"); }
  // Held exclusively while finding or starting the server.
  absl::StatusOr<LockFile> OpenLaunchLock() const { return Open("launch"); }

  // The announcement stands for as long as the returned lock is held.
  absl::StatusOr<LockFile> Announce(const Announcement& announcement) const;
  absl::StatusOr<std::optional<Announcement>> FindServer() const;

 private:
  absl::StatusOr<LockFile> Open(const char* name) const;

  std::filesystem::path folder_;
};

}  // namespace warmstore
