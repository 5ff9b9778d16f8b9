#include "client/transport/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "tensor/errors.h"
#include "wire/grpc_bridge.h"

namespace warmstore {
namespace {

using Clock = std::chrono::system_clock;
constexpr std::chrono::milliseconds kInterruptInterval(100);

// gRPC's threads do not survive a fork, so using it in the child would hang.
std::atomic<int> live_channels = 0;
std::atomic<pid_t> owning_process = 0;

// Once a write has had to wait, shutting gRPC down takes ten seconds. So it stays up
// between channels, and only goes before a fork.
void KeepGrpcUp() {
  static std::atomic<bool> is_kept = false;
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] {
        if (live_channels == 0 && is_kept.exchange(false)) grpc_shutdown_blocking();
      },
      nullptr, nullptr);
  if (!is_kept.exchange(true)) InitGrpc();
}

class GrpcStream final : public ClientStream {
 public:
  GrpcStream(const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
             const std::string& authorization, Deadline deadline, Interrupted interrupted)
      : interrupted_(std::move(interrupted)) {
    context_.AddMetadata("authorization", authorization);
    context_.set_initial_metadata_corked(true);
    if (deadline) context_.set_deadline(*deadline);
    call_ = grpc::GenericStub(channel).PrepareCall(&context_, method, &queue_);
    call_->StartCall(this);  // Corked, it has nothing to wait for.
  }

  ~GrpcStream() override {
    interrupted_ = nullptr;  // It may need a lock that whoever destroys this holds.
    if (!is_finished_) {
      context_.TryCancel();
      waiting_.reset();
      CloseSend();  // The call may not have started yet.
      Finish().IgnoreError();
    }
    queue_.Shutdown();
  }

  absl::Status Send(OutgoingMessage message) override {
    WS_RETURN_IF_ERROR(Flush());
    const bool is_short = !message.payload;
    waiting_ = std::move(message);
    return is_short ? absl::OkStatus() : Flush();
  }

  absl::Status Flush() override {
    if (waiting_) WriteWaiting({});
    return is_open_ ? absl::OkStatus() : absl::AbortedError("the call is over");
  }

  void CloseSend() override {
    if (waiting_) {
      WriteWaiting(grpc::WriteOptions().set_last_message());
    } else if (is_open_) {
      call_->WritesDone(this);
      Await();
    }
    is_open_ = false;
  }

  std::optional<IncomingMessage> Receive() override {
    Flush().IgnoreError();
    grpc::ByteBuffer buffer;
    call_->Read(&buffer, this);
    if (!Await()) return std::nullopt;
    return FromGrpc(buffer);
  }

  absl::Status Finish() override {
    grpc::Status status;
    call_->Finish(&status, this);
    Await();
    is_finished_ = true;
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }

  bool HasTrailer(const char* name) const override {
    return is_finished_ && context_.GetServerTrailingMetadata().contains(name);
  }

  void Cancel() override { context_.TryCancel(); }

 private:
  void WriteWaiting(grpc::WriteOptions options) {
    call_->Write(ToGrpc(*std::exchange(waiting_, std::nullopt)), options, this);
    is_open_ = Await();
  }

  // Waits for the one operation in flight, and returns whether it succeeded.
  bool Await() {
    while (true) {
      if (Clock::now() >= next_check_) {
        if (interrupted_ && interrupted_()) {
          interrupted_ = nullptr;
          context_.TryCancel();
        }
        next_check_ = Clock::now() + kInterruptInterval;
      }
      void* tag = nullptr;
      bool ok = false;
      if (queue_.AsyncNext(&tag, &ok, next_check_) == grpc::CompletionQueue::GOT_EVENT) return ok;
    }
  }

  Interrupted interrupted_;
  Clock::time_point next_check_ = Clock::now() + kInterruptInterval;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  std::optional<OutgoingMessage> waiting_;
  bool is_open_ = true;
  bool is_finished_ = false;
};

}  // namespace

absl::Status CheckNotForked() {
  if (live_channels == 0 || owning_process == getpid()) return absl::OkStatus();
  return FailedPrecondition(
      "this process was forked while a client was open; connect after forking, or start "
      "processes with \"spawn\"");
}

absl::StatusOr<std::unique_ptr<Channel>> Channel::Create(const std::string& address,
                                                         const std::string& token,
                                                         const Tls& files) {
  WS_RETURN_IF_ERROR(CheckNotForked());
  if (files.ca.empty() && !files.cert.empty())
    return InvalidArgument("a client's TLS certificate needs a CA for the server's too");
  WS_ASSIGN_OR_RETURN(const Tls tls, files.Read());
  owning_process = getpid();
  ++live_channels;
  KeepGrpcUp();
  grpc::ChannelArguments arguments;
  // A proxy meant for the web would be handed the token.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 15'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 45'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  std::unique_ptr<Channel> channel(new Channel);
  channel->authorization_ = "Bearer " + token;
  channel->channel_ =
      grpc::CreateCustomChannel(address,
                                tls.ca.empty() ? grpc::InsecureChannelCredentials()
                                               : grpc::SslCredentials({tls.ca, tls.key, tls.cert}),
                                arguments);
  return channel;
}

Channel::~Channel() {
  if (CheckNotForked().ok()) {
    channel_.reset();
    --live_channels;
  } else {
    new (std::nothrow) auto(channel_);  // Closing it would shut the parent's socket.
  }
}

bool Channel::WaitUntilConnected(std::chrono::milliseconds at_most) {
  return channel_->WaitForConnected(Clock::now() + at_most);
}

absl::StatusOr<std::unique_ptr<ClientStream>> Channel::StartCall(const std::string& method,
                                                                 Deadline deadline,
                                                                 Interrupted interrupted) {
  WS_RETURN_IF_ERROR(CheckNotForked());
  return std::make_unique<GrpcStream>(channel_, "/warmstore.v1." + method, authorization_, deadline,
                                      std::move(interrupted));
}

}  // namespace warmstore
