#include "server/rpc/grpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>
#include <openssl/crypto.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "server/rpc/listen_address.h"
#include "wire/grpc_bridge.h"
#include "wire/referral.h"

namespace warmstore {
namespace {

constexpr std::chrono::seconds kShutdownGrace(5);
constexpr std::chrono::milliseconds kLastReplyGrace(50);
// Clients drop a status that is over 8 KiB once percent-encoded.
constexpr size_t kLongestMessage = 2500;

// How much of a call's requests may arrive before the server reads them.
size_t WindowBytes(const MemoryBudget& budget) {
  return std::clamp(budget.limit() / 512, kMessageBytes / 4, 32 * kMessageBytes);
}

using Clock = std::chrono::steady_clock;
using RawStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

class GrpcCall final : public Call {
 public:
  GrpcCall(grpc::ServerContext& context, RawStream& stream, MethodMetrics& metrics,
           ServerState& state)
      : context_(context),
        stream_(stream),
        metrics_(metrics),
        can_refer_(state.store.backend().bucket() == nullptr && context.peer().starts_with("unix")),
        transfer_bytes_(4 * kMessageBytes + WindowBytes(state.memory)),
        memory_(std::make_shared<MemoryAccount>(state.memory), [this] { return CheckAlive(); }) {}
  ~GrpcCall() override { CountWork(); }

  absl::Status Send(OutgoingMessage message) override {
    Count(message.head.size() + message.payload_size, metrics_.bytes_sent);
    return AwaitClient([&] { return stream_.Write(ToGrpc(std::move(message))); }) ? absl::OkStatus()
                                                                                  : Gone();
  }

  std::optional<IncomingMessage> Receive() override {
    grpc::ByteBuffer buffer;
    if (!AwaitClient([&] { return stream_.Read(&buffer); })) {
      transfer_.Set(0);  // A rank of a save may now wait for others that need it.
      return std::nullopt;
    }
    Count(buffer.Length(), metrics_.bytes_received);
    return FromGrpc(buffer);
  }

  absl::Status CheckAlive() const override {
    return context_.IsCancelled() ? Gone() : absl::OkStatus();
  }

  void Cancel() override { context_.TryCancel(); }

  bool CanRefer() const override { return can_refer_; }

 private:
  static absl::Status Gone() { return Cancelled("the call was cancelled"); }

  // Only a call that moves large messages pays for those on their way, so that no other waits.
  void Count(size_t bytes, std::atomic<uint64_t>& total) {
    total += bytes;
    if (bytes >= kMessageBytes / 4 && transfer_.bytes() == 0) transfer_.Set(transfer_bytes_);
  }

  void CountWork() {
    metrics_.working_seconds +=
        std::chrono::duration<double>(Clock::now() - working_since_).count();
  }

  bool AwaitClient(absl::FunctionRef<bool()> transfer) {
    CountWork();
    const bool is_done = transfer();
    working_since_ = Clock::now();
    return is_done;
  }

  grpc::ServerContext& context_;
  RawStream& stream_;
  MethodMetrics& metrics_;
  bool can_refer_;
  size_t transfer_bytes_;
  MemoryAccount::Use memory_;
  MemoryCharge transfer_;
  Clock::time_point working_since_ = Clock::now();
};

// Registers each method as a stream of raw messages both ways, which on the wire
// is no different from what its .proto declares.
class RawService final : public grpc::Service {
 public:
  void Add(const char* path, std::function<grpc::Status(grpc::ServerContext&, RawStream&)> serve) {
    using Handler =
        grpc::internal::BidiStreamingHandler<RawService, grpc::ByteBuffer, grpc::ByteBuffer>;
    const auto call = [serve = std::move(serve)](RawService*, grpc::ServerContext* context,
                                                 RawStream* stream) {
      return serve(*context, *stream);
    };
    AddMethod(new grpc::internal::RpcServiceMethod(path, grpc::internal::RpcMethod::BIDI_STREAMING,
                                                   new Handler(call, this)));
  }
};

// In a time that does not depend on how much of it is right.
bool Presents(const grpc::string_ref& header, const std::string& token) {
  const std::string expected = "Bearer " + token;
  return !token.empty() && header.size() == expected.size() &&
         CRYPTO_memcmp(header.data(), expected.data(), expected.size()) == 0;
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Tls& tls) {
  if (tls.cert.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                     : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.ca;
  options.pem_key_cert_pairs.push_back({tls.key, tls.cert});
  return grpc::SslServerCredentials(options);
}

}  // namespace

// Lets authenticated calls through to their handlers.
class Dispatcher {
 public:
  Dispatcher(ServerState& state, ServerTokens tokens) : state_(state), tokens_(std::move(tokens)) {}

  void Register(const Service& service, Metrics& all_metrics, grpc::ServerBuilder& builder) {
    RawService& raw = services_.emplace_back();
    for (const Method& method : service.methods) {
      const std::string& path =
          paths_.emplace_back(fmt::format("/{}/{}", service.name, method.name));
      raw.Add(path.c_str(), [this, method, &metrics = all_metrics.Of(method.name)](
                                grpc::ServerContext& context, RawStream& stream) {
        const Clock::time_point start = Clock::now();
        ++metrics.running;
        GrpcCall call(context, stream, metrics, state_);
        if (call.CanRefer()) context.AddTrailingMetadata(kReferralsTrailer, "1");
        absl::Status status = Authenticate(context, method);
        if (status.ok()) status = Serve(method, call);
        --metrics.running;
        metrics.CountEnd(status.code(), Clock::now() - start);
        if (absl::IsDataLoss(status) || absl::IsInternal(status)) {
          spdlog::error("{}: {}", method.name, MessageOf(status));
        }
        return grpc::Status(static_cast<grpc::StatusCode>(status.code()), Shortened(status));
      });
    }
    builder.RegisterService(&raw);
  }

  // Refuses new calls, and waits a while for those that are running.
  void Drain() {
    std::unique_lock lock(mutex_);
    is_draining_ = true;
    call_ended_.wait_for(lock, kShutdownGrace, [&] { return running_calls_ == 0; });
  }

 private:
  absl::Status Serve(const Method& method, Call& call) {
    int& running = method.is_resumable ? running_iterators_ : running_calls_;
    const int most = method.is_resumable ? state_.max_iterators : state_.max_calls;
    {
      const std::lock_guard lock(mutex_);
      if (is_draining_) return Unavailable("the server is stopping");
      if (running == most) {
        return ResourceExhausted("the server has {0} {1} under way, which is its --max-{1}", most,
                                 method.is_resumable ? "iterators" : "calls");
      }
      ++running;
    }
    const absl::Cleanup end_call = [&] {
      const std::lock_guard lock(mutex_);
      --running;
      if (running_calls_ == 0) call_ended_.notify_all();
    };
    try {
      return method.handle(state_, call);
    } catch (const MemoryRefused& refusal) {
      return refusal.status;
    } catch (const std::bad_alloc&) {
      return ResourceExhausted("the server is out of memory");
    }
  }

  absl::Status Authenticate(const grpc::ServerContext& context, const Method& method) const {
    const auto header = context.client_metadata().find("authorization");
    if (header == context.client_metadata().end()) {
      return Unauthenticated("send the server's token as \"authorization: Bearer TOKEN\"");
    }
    if (Presents(header->second, tokens_.full)) return absl::OkStatus();
    if (!Presents(header->second, tokens_.read_only))
      return Unauthenticated("the token is not this server's; check WARMSTORE_TOKEN");
    if (method.access == Method::kOnlyReads) return absl::OkStatus();
    return absl::PermissionDeniedError(
        fmt::format("{} needs the full token, and this is the read-only one", method.name));
  }

  static std::string Shortened(const absl::Status& status) {
    std::string message = MessageOf(status);
    if (message.size() <= kLongestMessage) return message;
    size_t size = kLongestMessage;
    while ((message[size] & 0xc0) == 0x80) --size;  // Not inside a UTF-8 character.
    return message.substr(0, size) + "...";
  }

  ServerState& state_;
  ServerTokens tokens_;
  std::deque<std::string> paths_;  // gRPC borrows them.
  std::deque<RawService> services_;

  std::mutex mutex_;
  std::condition_variable call_ended_;
  int running_calls_ = 0;
  int running_iterators_ = 0;
  bool is_draining_ = false;
};

GrpcServer::GrpcServer() = default;

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(ServerState& state,
                                                              const Listening& listening,
                                                              Metrics& metrics) {
  const std::string& address = listening.address;
  WS_RETURN_IF_ERROR(CheckAddressIsFree(address));
  InitGrpc();  // For good: once a write has had to wait, shutting gRPC down takes ten seconds.
  grpc::EnableDefaultHealthCheckService(true);
  std::unique_ptr<GrpcServer> server(new GrpcServer);
  server->dispatcher_ = std::make_unique<Dispatcher>(state, listening.tokens);

  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address, CredentialsFor(listening.tls), &port);
  if (!listening.plain_address.empty())
    builder.AddListeningPort(listening.plain_address, CredentialsFor({}));
  for (const auto list : {OwnServices, ReflectionServices}) {
    for (const Service& service : list()) server->dispatcher_->Register(service, metrics, builder);
  }
  // With the default of two, threads end and start again between one client's calls.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 4);
  // With it on, a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Left to itself, gRPC widens the window on a busy machine, and the budget would not hold.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             static_cast<int>(WindowBytes(state.memory)));
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, static_cast<int>(kMessageBytes));
  // Finds clients whose machine has vanished, so that their uploads are dropped.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 15'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 45'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  server->server_ = builder.BuildAndStart();
  if (!server->server_ || port == 0) {
    return FailedPrecondition(
        "cannot listen on {}{}", Quoted(address),
        listening.tls.cert.empty()
            ? ""
            : "; is the TLS key that of the certificate, and without a passphrase?");
  }
  for (const Service& service : OwnServices()) {
    server->server_->GetHealthCheckService()->SetServingStatus(service.name, true);
  }
  server->address_ = WithPort(address, port);
  return server;
}

GrpcServer::~GrpcServer() {
  if (!server_) return;
  server_->GetHealthCheckService()->Shutdown();
  // gRPC would spend the whole grace on any idle connection.
  dispatcher_->Drain();
  server_->Shutdown(std::chrono::system_clock::now() + kLastReplyGrace);
  server_->Wait();
}

}  // namespace warmstore
