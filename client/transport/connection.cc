#include "client/transport/connection.h"

#include <array>
#include <thread>

#include "tensor/give_way.h"
#include "wire/token.h"

namespace warmstore {
namespace {

using Clock = std::chrono::system_clock;
constexpr std::chrono::milliseconds kRetryInterval(100);

constexpr const char* kServerVariable = "WARMSTORE_SERVER";
constexpr std::array kTlsVariables = {std::pair("WARMSTORE_TLS_CA", &Tls::ca),
                                      std::pair("WARMSTORE_TLS_CLIENT_CERT", &Tls::cert),
                                      std::pair("WARMSTORE_TLS_CLIENT_KEY", &Tls::key)};

Clock::time_point After(std::chrono::duration<double> wait) {
  constexpr std::chrono::duration<double> kCentury = std::chrono::years(100);
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::min(wait, kCentury));
}

// If the call itself has ended early, its status will say why.
absl::Status SendUnlessOver(const Request& request, ClientStream& stream) {
  const absl::Status status = request.SendTo(stream);
  return absl::IsAborted(status) ? absl::OkStatus() : status;
}

absl::Status ReceiveAll(ClientStream& stream, Reply& reply) {
  stream.CloseSend();
  reply.Reset();
  while (std::optional<IncomingMessage> message = stream.Receive()) {
    WS_ASSIGN_OR_RETURN(const ParsedMessage parsed, ParseMessage(*std::move(message)));
    WS_RETURN_IF_ERROR(reply.Take(parsed));
  }
  return stream.Finish();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Connect(ConnectOptions options) {
  if (options.timeout && !(options.timeout->count() > 0)) {
    return InvalidArgument("a timeout of {} seconds is not positive", options.timeout->count());
  }
  if (options.address.empty()) options.address = EnvironmentVariable(kServerVariable);
  if (options.address.empty()) options.address = kDefaultAddress;
  if (!options.tls) {
    options.tls.emplace();
    for (const auto& [name, file] : kTlsVariables) *options.tls.*file = EnvironmentVariable(name);
  }
  if (options.token.empty()) {
    WS_ASSIGN_OR_RETURN(options.token, FindToken());
  }
  WS_RETURN_IF_ERROR(CheckToken(options.token));
  std::shared_ptr<Connection> connection(new Connection(std::move(options)));
  WS_ASSIGN_OR_RETURN(
      connection->channel_,
      Channel::Create(connection->address(), connection->token(), *connection->options_.tls));
  return connection;
}

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(const std::filesystem::path& store,
                                                             const std::string& program,
                                                             ConnectOptions options) {
  WS_ASSIGN_OR_RETURN(std::unique_ptr<StoreLease> lease,
                      StoreLease::Acquire(store, program, options.data_root));
  options.address = lease->server().address;
  options.tls.emplace();  // A server with TLS announces a socket without.
  if (!lease->server().private_token.empty()) {
    options.token = lease->server().private_token;
    options.reconnect_for = {};  // Nobody will restart it at that address.
  }
  WS_ASSIGN_OR_RETURN(std::shared_ptr<Connection> connection, Connect(std::move(options)));
  connection->lease_ = std::move(lease);
  return connection;
}

std::map<std::string, std::string> Connection::AsVariables() const {
  std::map<std::string, std::string> variables = {{kServerVariable, address()},
                                                  {"WARMSTORE_TOKEN", token()}};
  for (const auto& [name, file] : kTlsVariables) variables[name] = *options_.tls.*file;
  return variables;
}

absl::Status Connection::Call(const std::string& method, const Request& request, Reply& reply) {
  const Deadline deadline = options_.timeout ? Deadline(After(*options_.timeout)) : std::nullopt;
  const std::jthread prefaulting = reply.Prefault();
  return Retry(options_.interrupted, [&] {
    WS_ASSIGN_OR_RETURN(const auto stream,
                        channel_->StartCall(method, deadline, options_.interrupted));
    WS_RETURN_IF_ERROR(SendUnlessOver(request, *stream));
    return ReceiveAll(*stream, reply);
  });
}

absl::StatusOr<OpenCall> Connection::Begin(const std::string& method, const Request& first) {
  std::unique_ptr<ClientStream> stream;
  WS_RETURN_IF_ERROR(Retry(options_.interrupted, [&] {
    WS_ASSIGN_OR_RETURN(stream, channel_->StartCall(method, std::nullopt, options_.interrupted));
    WS_RETURN_IF_ERROR(SendUnlessOver(first, *stream));
    if (stream->Receive()) return absl::OkStatus();
    WS_RETURN_IF_ERROR(stream->Finish());
    return Internal("the server did not answer {}", method);
  }));
  return OpenCall(shared_from_this(), method, std::move(stream));
}

absl::Status Connection::Retry(const Interrupted& interrupted,
                               absl::FunctionRef<absl::Status()> try_once) {
  Deadline give_up;
  while (true) {
    absl::Status status = try_once();
    if (status.message() == "Deadline Exceeded" && options_.timeout) {
      return absl::DeadlineExceededError(
          fmt::format("the call took over its timeout of {} seconds", options_.timeout->count()));
    }
    if (status.message() == kMustGiveWay) continue;
    if (!absl::IsUnavailable(status)) {
      has_answered_ = true;
      return status;
    }
    if (!give_up) give_up = After(options_.reconnect_for);
    if (!has_answered_ || Clock::now() >= *give_up) {
      return Unavailable(
          "cannot reach a server at {}; is `warmstore serve` running there, {}? ({})",
          Quoted(address()),
          options_.tls->ca.empty() ? "without TLS" : "with a TLS certificate for that name",
          MessageOf(status));
    }
    if (interrupted && interrupted()) return Cancelled("interrupted");
    std::this_thread::sleep_for(kRetryInterval / 10);  // A stopping server is still connected.
    channel_->WaitUntilConnected(kRetryInterval);
  }
}

absl::Status OpenCall::Send(const Request& request) {
  if (!stream_) return failure_;
  failure_ = request.SendTo(*stream_);
  if (absl::IsAborted(failure_)) {
    Reply ignored;
    failure_ = ReceiveAll(*stream_, ignored);
    if (failure_.ok()) failure_ = Internal("the server ended {} early", method_);
  }
  if (!failure_.ok()) stream_.reset();
  return failure_;
}

absl::Status OpenCall::Finish(const Request& question, Reply& reply) {
  if (!stream_) return failure_;
  failure_ = FailedPrecondition("the call is over");
  const absl::Status status = ReceiveAll(*std::exchange(stream_, nullptr), reply);
  return absl::IsUnavailable(status) ? connection_->Call(method_, question, reply) : status;
}

}  // namespace warmstore
