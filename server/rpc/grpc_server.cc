#include "server/rpc/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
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

namespace warmstore {
namespace {

constexpr std::chrono::seconds kShutdownGrace(5);
constexpr std::chrono::milliseconds kLastReplyGrace(50);
// Clients drop a status that is over 8 KiB once percent-encoded.
constexpr size_t kLongestMessage = 2500;

using RawStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

class GrpcCall final : public Call {
 public:
  GrpcCall(grpc::ServerContext& context, RawStream& stream) : context_(context), stream_(stream) {}

  absl::Status Send(OutgoingMessage message) override {
    return stream_.Write(ToGrpc(std::move(message))) ? absl::OkStatus() : Gone();
  }

  std::optional<IncomingMessage> Receive() override {
    grpc::ByteBuffer buffer;
    if (!stream_.Read(&buffer)) return std::nullopt;
    return FromGrpc(buffer);
  }

  absl::Status CheckAlive() const override {
    return context_.IsCancelled() ? Gone() : absl::OkStatus();
  }

  void Cancel() override { context_.TryCancel(); }

 private:
  static absl::Status Gone() { return Cancelled("the call was cancelled"); }

  grpc::ServerContext& context_;
  RawStream& stream_;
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

}  // namespace

// Lets authenticated calls through to their handlers.
class Dispatcher {
 public:
  Dispatcher(ServerState& state, const std::string& token)
      : state_(state), authorization_("Bearer " + token) {}

  void Register(const Service& service, grpc::ServerBuilder& builder) {
    RawService& raw = services_.emplace_back();
    for (const Method& method : service.methods) {
      const std::string& path =
          paths_.emplace_back(fmt::format("/{}/{}", service.name, method.name));
      raw.Add(path.c_str(), [this, method](grpc::ServerContext& context, RawStream& stream) {
        const absl::Status status = Serve(method, context, stream);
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
  absl::Status Serve(const Method& method, grpc::ServerContext& context, RawStream& stream) {
    WS_RETURN_IF_ERROR(Authenticate(context));
    const int weight = method.is_resumable ? 0 : 1;
    {
      const std::lock_guard lock(mutex_);
      if (is_draining_) return Unavailable("the server is stopping");
      running_calls_ += weight;
    }
    const absl::Cleanup end_call = [&] {
      const std::lock_guard lock(mutex_);
      if ((running_calls_ -= weight) == 0) call_ended_.notify_all();
    };
    GrpcCall call(context, stream);
    try {
      return method.handle(state_, call);
    } catch (const std::bad_alloc&) {
      return ResourceExhausted("the server is out of memory");
    }
  }

  absl::Status Authenticate(const grpc::ServerContext& context) const {
    const auto header = context.client_metadata().find("authorization");
    if (header == context.client_metadata().end()) {
      return Unauthenticated("send the server's token as \"authorization: Bearer TOKEN\"");
    }
    if (header->second.size() != authorization_.size() ||
        CRYPTO_memcmp(header->second.data(), authorization_.data(), authorization_.size()) != 0) {
      return Unauthenticated("the token is not this server's; check WARMSTORE_TOKEN");
    }
    return absl::OkStatus();
  }

  static std::string Shortened(const absl::Status& status) {
    std::string message = MessageOf(status);
    if (message.size() <= kLongestMessage) return message;
    size_t size = kLongestMessage;
    while ((message[size] & 0xc0) == 0x80) --size;  // Not inside a UTF-8 character.
    return message.substr(0, size) + "...";
  }

  ServerState& state_;
  std::string authorization_;
  std::deque<std::string> paths_;  // gRPC borrows them.
  std::deque<RawService> services_;

  std::mutex mutex_;
  std::condition_variable call_ended_;
  int running_calls_ = 0;
  bool is_draining_ = false;
};

GrpcServer::GrpcServer() = default;

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(ServerState& state,
                                                              const std::string& address,
                                                              const std::string& token) {
  WS_RETURN_IF_ERROR(CheckAddressIsFree(address));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  std::unique_ptr<GrpcServer> server(new GrpcServer);
  server->dispatcher_ = std::make_unique<Dispatcher>(state, token);

  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  const std::vector<Service> services = {BundleService(), DatasetService(), RemapService(),
                                         UpkeepService()};
  for (const Service& service : services) server->dispatcher_->Register(service, builder);
  // With it on, a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Finds clients whose machine has vanished, so that their uploads are dropped.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 15'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 45'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  server->server_ = builder.BuildAndStart();
  if (!server->server_ || port == 0)
    return FailedPrecondition("cannot listen on {}", Quoted(address));
  for (const Service& service : services) {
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
