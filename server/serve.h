// The life of a server process.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace warmstore {

struct ServeOptions {
  std::string store;
  std::string listen = "127.0.0.1:7070";
  // Detaches, listens on a socket of its own with a token of its own, and ends
  // with the store's last user. See wire/rendezvous.h.
  bool is_private = false;
};

// Prints "listening on ADDRESS" when it is ready, and serves until SIGTERM or
// SIGINT. Call it before the process has any other thread.
absl::Status Serve(const ServeOptions& options);

}  // namespace warmstore
