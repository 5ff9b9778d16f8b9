// The life of a server process.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "wire/rendezvous.h"
#include "wire/tls.h"

namespace warmstore {

struct ServeOptions {
  std::string store;
  std::string listen = kDefaultAddress;
  Tls tls;
  bool allows_plaintext = false;
  std::string metrics_listen;
  std::string log_format = "text";
  std::string data_root;
  std::string objects;
  size_t objects_cache = size_t{4} << 30;
  double objects_grace_seconds = 3600;
  size_t memory_limit = 0;  // 0 for half of what the machine or the container has.
  int max_calls = 16384;
  int max_iterators = 16384;
  size_t iterator_memory = size_t{1} << 30;
  double iterator_idle_seconds = 600;
  double snapshot_spacing = 1;
  // Detaches, listens on a socket of its own with a token of its own, and ends
  // with the store's last user. See wire/rendezvous.h.
  bool is_private = false;
};

// Prints "listening on ADDRESS" when it is ready, and serves until SIGTERM or
// SIGINT. Call it before the process has any other thread.
absl::Status Serve(const ServeOptions& options);

}  // namespace warmstore
