#include "server/rpc/listen_address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr std::string_view kUnix = "unix:";

absl::Status InUse(const std::string& address) {
  return FailedPrecondition("{} is already in use; stop what listens there, or choose another",
                            address);
}

absl::Status CheckUnixSocket(const std::string& address) {
  sockaddr_un name{.sun_family = AF_UNIX};
  const std::string path = address.substr(kUnix.size());
  if (path.empty() || path.size() >= sizeof name.sun_path) {
    return InvalidArgument("a socket's path takes 1 to {} bytes, and {} has {}",
                           sizeof name.sun_path - 1, Quoted(path), path.size());
  }
  path.copy(name.sun_path, path.size());
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool answers = connect(probe, reinterpret_cast<sockaddr*>(&name), sizeof name) == 0;
  close(probe);
  return answers ? InUse(address) : absl::OkStatus();
}

absl::Status TryToBind(const addrinfo& candidate, const std::string& address) {
  const int probe = socket(candidate.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return SystemError("listen on", address);
  const absl::Cleanup close_probe = [probe] { close(probe); };
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(probe, candidate.ai_addr, candidate.ai_addrlen) == 0) return absl::OkStatus();
  return errno == EADDRINUSE ? InUse(address) : SystemError("listen on", address);
}

bool IsLoopback(const sockaddr* address) {
  if (address->sa_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr) >>
             IN_CLASSA_NSHIFT ==
         IN_LOOPBACKNET;
}

}  // namespace

absl::StatusOr<HostAndPort> HostAndPort::Parse(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == std::string::npos || colon == 0 ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port > UINT16_MAX) {
    return InvalidArgument("{} is not an address; write HOST:PORT or unix:PATH", Quoted(address));
  }
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return HostAndPort{host, static_cast<int>(port)};
}

absl::StatusOr<Candidates> Resolve(const std::string& address) {
  WS_ASSIGN_OR_RETURN(const HostAndPort place, HostAndPort::Parse(address));
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(place.host.c_str(), std::to_string(place.port).c_str(), &hints, &found)) {
    return InvalidArgument("cannot listen on {}: {}", Quoted(address), gai_strerror(error));
  }
  return Candidates(found, freeaddrinfo);
}

absl::StatusOr<bool> IsLocal(const std::string& address) {
  if (address.starts_with(kUnix)) return true;
  WS_ASSIGN_OR_RETURN(const Candidates found, Resolve(address));
  for (const addrinfo* candidate = found.get(); candidate != nullptr;
       candidate = candidate->ai_next) {
    if (!IsLoopback(candidate->ai_addr)) return false;
  }
  return true;
}

absl::Status CheckAddressIsFree(const std::string& address) {
  if (address.starts_with(kUnix)) return CheckUnixSocket(address);
  WS_ASSIGN_OR_RETURN(const Candidates found, Resolve(address));
  absl::Status result = absl::UnknownError("");
  for (const addrinfo* candidate = found.get(); candidate != nullptr;
       candidate = candidate->ai_next) {
    absl::Status status = TryToBind(*candidate, address);
    if (status == InUse(address)) return status;
    if (!result.ok()) result = std::move(status);
  }
  return result;
}

std::string WithPort(const std::string& address, int port) {
  if (address.starts_with(kUnix)) return address;
  return fmt::format("{}:{}", address.substr(0, address.rfind(':')), port);
}

}  // namespace warmstore
