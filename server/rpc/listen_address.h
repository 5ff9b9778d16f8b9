// The addresses that a server listens on: HOST:PORT or unix:PATH.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace warmstore {

// Says why nobody could listen there. gRPC would only log that, would settle for
// some of a name's addresses, and would take over a live server's unix socket.
absl::Status CheckAddressIsFree(const std::string& address);

// Puts `port` in place of the address's own, if it has one.
std::string WithPort(const std::string& address, int port);

}  // namespace warmstore
