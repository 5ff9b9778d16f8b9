#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/cpp/client.h"

namespace warmstore {

absl::StatusOr<Client> Invocation::Connect(bool may_create_store) const {
  ConnectOptions options{.address = server, .token = token, .interrupted = HasCaughtStopSignal};
  if (timeout) options.timeout.emplace(*timeout);
  if (store.empty()) return Client::Connect(options);
  std::error_code error;
  if (!may_create_store && !std::filesystem::is_directory(store, error)) {
    return NotFound("there is no store at {}", Quoted(store));
  }
  return Client::Open(store, std::filesystem::read_symlink("/proc/self/exe", error), options);
}

}  // namespace warmstore
