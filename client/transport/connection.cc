#include "client/transport/connection.h"

#include <algorithm>
#include <array>
#include <future>
#include <thread>

#include "client/transport/referred_read.h"
#include "tensor/give_way.h"
#include "wire/proto_fields.h"
#include "wire/token.h"

namespace warmstore {
namespace {

using Clock = std::chrono::system_clock;
constexpr std::chrono::milliseconds kRetryInterval(100);

constexpr const char* kRead = "BundleService/Read";
constexpr const char* kRemapMatrix = "RemapService/LoadAndRemapMatrix";
// Less comes through the socket sooner than a file is opened.
constexpr size_t kLeastReferredBytes = size_t{256} << 10;
enum ReadField : uint8_t { kStripe = 7, kNumStripes = 8 };

constexpr const char* kServerVariable = "WARMSTORE_SERVER";
constexpr std::array kTlsVariables = {std::pair("WARMSTORE_TLS_CA", &Tls::ca),
                                      std::pair("WARMSTORE_TLS_CLIENT_CERT", &Tls::cert),
                                      std::pair("WARMSTORE_TLS_CLIENT_KEY", &Tls::key)};

Clock::time_point After(std::chrono::duration<double> wait) {
  constexpr std::chrono::duration<double> kCentury = std::chrono::years(100);
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::min(wait, kCentury));
}

// The replica itself has answered.
bool IsFromTheBucket(const absl::Status& status) {
  return MessageOf(status).find("the object store cannot") != std::string::npos;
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
      connection->replicas_,
      Replicas::Create(connection->address(), connection->token(), *connection->options_.tls));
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
  if (offers_referrals_ && may_reach_files_ && (method == kRead || method == kRemapMatrix) &&
      reply.CountShareableBytes() >= kLeastReferredBytes) {
    if (auto status = CallForReferrals(method, request, deadline, reply)) return *std::move(status);
  }
  if (replicas_->size() > 1 && method == kRead) {
    const size_t num_stripes =
        std::min(replicas_->size(), reply.CountShareableBytes() / kStripeRunBytes);
    if (num_stripes > 1) return ReadInStripes(request, deadline, reply, num_stripes);
  }
  return CallOne(method, request, deadline, options_.interrupted,
                 [&](ClientStream& stream) { return ReceiveAll(stream, reply); });
}

absl::Status Connection::CallOne(const std::string& method, const Request& request,
                                 Deadline deadline, const Interrupted& interrupted,
                                 absl::FunctionRef<absl::Status(ClientStream&)> receive) {
  // Every rank may ask for a rewind at once, and one replica takes those in turn.
  const std::string group = method.starts_with("UpkeepService/") ? "upkeep" : request.group();
  return Retry(interrupted, group, [&](Channel& channel, const Interrupted& should_end) {
    WS_ASSIGN_OR_RETURN(const auto stream, channel.StartCall(method, deadline, should_end));
    WS_RETURN_IF_ERROR(SendUnlessOver(request, *stream));
    WS_RETURN_IF_ERROR(receive(*stream));
    offers_referrals_ = stream->HasTrailer(kReferralsTrailer);
    return absl::OkStatus();
  });
}

// Whatever goes wrong with a file, the server then reads it, and can name the tensor.
std::optional<absl::Status> Connection::CallForReferrals(const std::string& method, Request request,
                                                         Deadline deadline, Reply& reply) {
  request.AddMessage(EncodeField(kReferralField, 1));
  absl::Status of_files;
  const auto receive = [&](ClientStream& stream) {
    reply.Reset();
    while (std::optional<IncomingMessage> message = stream.Receive()) {
      WS_ASSIGN_OR_RETURN(const ParsedMessage parsed, ParseMessage(*std::move(message)));
      const std::optional<std::string_view> encoded = Referral::FindIn(parsed.fields);
      if (!encoded) {
        WS_RETURN_IF_ERROR(reply.Take(parsed));
        continue;
      }
      WS_ASSIGN_OR_RETURN(const Referral referral, Referral::Parse(*encoded));
      of_files = ReadReferred(referral, reply);
      if (!of_files.ok()) return Cancelled("a file cannot be read here");
      if (referral.is_last) stream.CloseSend();
    }
    return stream.Finish();
  };
  absl::Status status = CallOne(method, request, deadline, options_.interrupted, receive);
  if (of_files.ok()) return status;
  if (absl::IsNotFound(of_files) || absl::IsPermissionDenied(of_files)) may_reach_files_ = false;
  return std::nullopt;
}

absl::Status Connection::ReadInStripes(const Request& request, Deadline deadline,
                                       const Reply& reply, size_t num_stripes) {
  std::atomic<bool> is_over = false;
  const auto read = [&](size_t stripe) {
    Request own_request = request;
    own_request.AddMessage(EncodeField(kStripe, stripe) + EncodeField(kNumStripes, num_stripes));
    Reply own_reply = reply;
    absl::Status status = CallOne(
        kRead, own_request, deadline, [&] { return is_over.load(); },
        [&](ClientStream& stream) { return ReceiveAll(stream, own_reply); });
    // Only the first failure is the cause.
    return status.ok() || is_over.exchange(true) ? absl::OkStatus() : status;
  };
  std::vector<std::future<absl::Status>> reads;
  while (reads.size() < num_stripes)
    reads.push_back(std::async(std::launch::async, read, reads.size()));
  absl::Status status;
  for (std::future<absl::Status>& running : reads) {
    while (running.wait_for(kRetryInterval) != std::future_status::ready) {
      if (is_over || !options_.interrupted || !options_.interrupted()) continue;
      is_over = true;
      status = Cancelled("interrupted");
    }
    status.Update(running.get());
  }
  return status;
}

absl::StatusOr<OpenCall> Connection::Begin(const std::string& method, const Request& first,
                                           std::string question) {
  std::unique_ptr<ClientStream> stream;
  WS_RETURN_IF_ERROR(Retry(options_.interrupted, "", [&](Channel& channel, const Interrupted&) {
    WS_ASSIGN_OR_RETURN(stream, channel.StartCall(method, std::nullopt, options_.interrupted));
    WS_RETURN_IF_ERROR(SendUnlessOver(first, *stream));
    if (stream->Receive()) return absl::OkStatus();
    WS_RETURN_IF_ERROR(stream->Finish());
    return Internal("the server did not answer {}", method);
  }));
  return OpenCall(shared_from_this(), method, std::move(stream), std::move(question));
}

absl::Status Connection::TryEach(const Interrupted& interrupted, const std::string& group,
                                 Try try_once) {
  std::vector<size_t> lost;
  absl::Status status;
  for (const size_t next : replicas_->OrderFor(group)) {
    // When a group's own replica is back, some ranks will be waiting there.
    bool moves_back = false;
    status = try_once((*replicas_)[next], [&] {
      if (interrupted && interrupted()) return true;
      return moves_back = std::ranges::any_of(lost, [&](size_t index) {
               return (*replicas_)[index].WaitUntilConnected(std::chrono::milliseconds(10));
             });
    });
    if (moves_back && absl::IsCancelled(status)) return absl::UnavailableError(kMustGiveWay);
    if (!absl::IsUnavailable(status) || status.message() == kMustGiveWay) break;
    replicas_->NoteUnavailable(next);
    if (!group.empty() && !IsFromTheBucket(status)) lost.push_back(next);
  }
  return status;
}

absl::Status Connection::Retry(const Interrupted& interrupted, const std::string& group,
                               Try try_once) {
  Deadline give_up;
  while (true) {
    absl::Status status = TryEach(interrupted, group, try_once);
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
      if (IsFromTheBucket(status)) return status;
      return Unavailable(
          "cannot reach a server at {}; is `warmstore serve` running there, {}? ({})",
          Quoted(address()),
          options_.tls->ca.empty() ? "without TLS" : "with a TLS certificate for that name",
          MessageOf(status));
    }
    if (interrupted && interrupted()) return Cancelled("interrupted");
    std::this_thread::sleep_for(kRetryInterval / 10);  // A stopping server is still connected.
    for (size_t i = 0; i < replicas_->size(); ++i)
      (*replicas_)[i].WaitUntilConnected(kRetryInterval / replicas_->size());
  }
}

absl::Status OpenCall::Send(const Request& request) {
  if (!stream_) return failure_;
  failure_ = request.SendTo(*stream_);
  if (failure_.ok()) failure_ = stream_->Flush();
  if (absl::IsAborted(failure_)) {
    Reply ignored;
    failure_ = End(ignored);
    if (failure_.ok()) failure_ = Internal("the server ended {} early", method_);
  }
  if (!failure_.ok()) stream_.reset();
  return failure_;
}

absl::Status OpenCall::Finish(Reply& reply) {
  if (!stream_) return failure_;
  failure_ = FailedPrecondition("the call is over");
  return End(reply);
}

// Asking also tells the ranks on other replicas that this one has lost its call.
absl::Status OpenCall::End(Reply& reply) {
  const absl::Status status = ReceiveAll(*std::exchange(stream_, nullptr), reply);
  return absl::IsUnavailable(status) ? connection_->Call(method_, question_, reply) : status;
}

}  // namespace warmstore
