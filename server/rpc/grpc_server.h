#pragma once

#include <memory>
#include <string>

#include "server/rpc/call.h"

namespace grpc {
class Server;
}  // namespace grpc

namespace warmstore {

class Dispatcher;

// Serves warmstore.v1 to callers with the token, and health and reflection to all.
class GrpcServer {
 public:
  // `address` is HOST:PORT, where port 0 picks a free one, or unix:PATH.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(ServerState& state,
                                                           const std::string& address,
                                                           const std::string& token);

  // Takes no more calls, gives running ones a few seconds, then cancels them.
  ~GrpcServer();

  // With the port that was picked.
  const std::string& address() const { return address_; }

 private:
  GrpcServer();

  std::unique_ptr<Dispatcher> dispatcher_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

}  // namespace warmstore
