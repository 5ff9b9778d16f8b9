// Converts between warmstore's messages and gRPC's, without copying payloads.
// Inline, so that each end chooses how it links gRPC.
#pragma once

#include <grpc/grpc.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <array>

#include "absl/synchronization/mutex.h"
#include "wire/message_stream.h"

namespace warmstore {

inline void InitGrpc() {
  // Debian's Abseil is built to look for deadlocks at every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc_init();
}

inline grpc::ByteBuffer ToGrpc(OutgoingMessage message) {
  std::array<grpc::Slice, 2> slices = {grpc::Slice(message.head)};
  if (!message.payload) return {slices.data(), 1};
  slices[1] = grpc::Slice(message.payload.release(), message.payload_size,
                          [](void* block) { ReturnToPool()(static_cast<PayloadBlock*>(block)); });
  return {slices.data(), slices.size()};
}

inline IncomingMessage FromGrpc(const grpc::ByteBuffer& buffer) {
  auto slices = std::make_shared<std::vector<grpc::Slice>>();
  static_cast<void>(buffer.Dump(slices.get()));  // Fails only for a buffer that is empty.
  IncomingMessage message{.owner = slices};
  for (const grpc::Slice& slice : *slices) {
    message.pieces.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
  }
  return message;
}

}  // namespace warmstore
