// One call's messages, as either end sees them, without gRPC's headers.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tensor/bytes.h"

namespace warmstore {

// How much goes in one message. With its header, that stays well under the
// 4 MiB that gRPC clients accept by default.
inline constexpr size_t kMessageBytes = size_t{1} << 20;

// Memory that gRPC borrows to send a payload. Blocks come from a pool, so that
// a transfer keeps reusing memory that is in the processor's cache.
using PayloadBlock = std::array<std::byte, kMessageBytes>;
struct ReturnToPool {
  void operator()(PayloadBlock* block) const;
};
using PooledBlock = std::unique_ptr<PayloadBlock, ReturnToPool>;
PooledBlock TakeBlock();

// A serialized message: `head`, then the start of `payload`.
struct OutgoingMessage {
  std::string head;
  PooledBlock payload;
  size_t payload_size = 0;
};

// A serialized message, in the pieces in which it came off the socket.
struct IncomingMessage {
  std::vector<Bytes> pieces;
  std::shared_ptr<void> owner;
};

// Both calls block. One thread may send while another receives.
class MessageStream {
 public:
  virtual ~MessageStream() = default;

  // Fails once the call is over.
  virtual absl::Status Send(OutgoingMessage message) = 0;

  // Gives nothing once the other end has finished or gone.
  virtual std::optional<IncomingMessage> Receive() = 0;
};

}  // namespace warmstore
