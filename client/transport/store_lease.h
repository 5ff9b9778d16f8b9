#pragma once

#include <unistd.h>

#include <filesystem>
#include <memory>

#include "wire/rendezvous.h"

namespace warmstore {

// The use of a store's server. A private server ends with its last lease.
class StoreLease {
 public:
  // Joins the server that has the store open, or starts `program` as a private one.
  static absl::StatusOr<std::unique_ptr<StoreLease>> Acquire(
      const std::filesystem::path& store, const std::string& program,
      const std::filesystem::path& data_root);

  // The last lease waits for the private server to let go of the store.
  ~StoreLease();

  const Announcement& server() const { return server_; }

 private:
  StoreLease(Rendezvous rendezvous, LockFile users, Announcement server)
      : rendezvous_(std::move(rendezvous)), users_(std::move(users)), server_(std::move(server)) {}

  Rendezvous rendezvous_;
  LockFile users_;
  Announcement server_;
  pid_t holder_ = getpid();
};

}  // namespace warmstore
