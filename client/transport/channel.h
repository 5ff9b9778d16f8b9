// The client's only contact with gRPC.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "wire/message_stream.h"
#include "wire/tls.h"

namespace grpc {
class Channel;
}

namespace warmstore {

using Deadline = std::optional<std::chrono::system_clock::time_point>;

// Asked about ten times a second during a call. True cancels the call.
using Interrupted = std::function<bool()>;

// Fails in a process that was forked while a channel was open.
absl::Status CheckNotForked();

// One call, for one thread at a time. Destroying it unfinished cancels it. A short message waits
// for the next step, so that a small call goes out in one packet.
class ClientStream : public MessageStream {
 public:
  // Sends any message that is waiting. Fails as Send does.
  virtual absl::Status Flush() = 0;
  virtual void CloseSend() = 0;
  // The call's status, once Receive has given nothing.
  virtual absl::Status Finish() = 0;
  // Once it has finished.
  virtual bool HasTrailer(const char* name) const = 0;
  // For any thread.
  virtual void Cancel() = 0;
};

// Connects on first use, and again after a loss. Thread-safe.
class Channel {
 public:
  static absl::StatusOr<std::unique_ptr<Channel>> Create(const std::string& address,
                                                         const std::string& token,
                                                         const Tls& files);
  ~Channel();

  absl::StatusOr<std::unique_ptr<ClientStream>> StartCall(const std::string& method,
                                                          Deadline deadline,
                                                          Interrupted interrupted);

  // gRPC only makes progress on reconnecting while somebody waits for it.
  bool WaitUntilConnected(std::chrono::milliseconds at_most);

 private:
  Channel() = default;

  std::shared_ptr<grpc::Channel> channel_;
  std::string authorization_;
};

}  // namespace warmstore
