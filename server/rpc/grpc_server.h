#pragma once

#include <memory>
#include <string>

#include "server/metrics.h"
#include "server/rpc/call.h"
#include "wire/tls.h"
#include "wire/token.h"

namespace grpc {
class Server;
}  // namespace grpc

namespace warmstore {

class Dispatcher;

struct Listening {
  std::string address;        // HOST:PORT, where port 0 picks a free one, or unix:PATH.
  Tls tls;                    // Contents. With a CA, every client needs a certificate.
  std::string plain_address;  // Another, which never has TLS. May be empty.
  ServerTokens tokens;
};

// Serves warmstore.v1 and reflection to callers with a token, and health to all.
class GrpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(ServerState& state,
                                                           const Listening& listening,
                                                           Metrics& metrics);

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
