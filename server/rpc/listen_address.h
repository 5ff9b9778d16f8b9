// The addresses that a server listens on: HOST:PORT or unix:PATH.
#pragma once

#include <netdb.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace warmstore {

struct HostAndPort {
  static absl::StatusOr<HostAndPort> Parse(const std::string& address);

  std::string host;
  int port;
};

// Whether only this machine can reach it.
absl::StatusOr<bool> IsLocal(const std::string& address);

// Says why nobody could listen there. gRPC would only log that, would settle for
// some of a name's addresses, and would take over a live server's unix socket.
absl::Status CheckAddressIsFree(const std::string& address);

// Puts `port` in place of the address's own, if it has one.
std::string WithPort(const std::string& address, int port);

// The socket addresses that HOST:PORT stands for.
using Candidates = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;
absl::StatusOr<Candidates> Resolve(const std::string& address);

}  // namespace warmstore
