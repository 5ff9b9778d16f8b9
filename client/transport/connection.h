#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "client/transport/channel.h"
#include "client/transport/reply.h"
#include "client/transport/request.h"
#include "client/transport/store_lease.h"

namespace warmstore {

inline constexpr const char* kDefaultAddress = "127.0.0.1:7070";

struct ConnectOptions {
  // Empty takes WARMSTORE_SERVER, or else kDefaultAddress.
  std::string address;
  // Empty takes WARMSTORE_TOKEN, or else the user's token file.
  std::string token;
  // Bounds each call, retries included.
  std::optional<std::chrono::duration<double>> timeout;
  // How long a call keeps trying to regain a server that has answered before.
  std::chrono::duration<double> reconnect_for = std::chrono::seconds(30);
  Interrupted interrupted;
};

// Makes calls from serialized messages and the caller's memory, so that every
// language shares its framing, verification and retries. Thread-safe.
class Connection {
 public:
  static absl::StatusOr<std::unique_ptr<Connection>> Connect(ConnectOptions options);

  // Uses the server of the store in a folder, starting `program` as one if need be.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const std::filesystem::path& store,
                                                          const std::string& program,
                                                          ConnectOptions options);

  // `method` is like "BundleService/Save". Every method is safe to repeat.
  absl::Status Call(const std::string& method, const Request& request, Reply& reply);

  const std::string& address() const { return options_.address; }
  const std::string& token() const { return options_.token; }

 private:
  explicit Connection(ConnectOptions options) : options_(std::move(options)) {}

  absl::Status Try(const std::string& method, const Request& request, Reply& reply,
                   Deadline deadline);

  ConnectOptions options_;
  std::unique_ptr<StoreLease> lease_;
  std::unique_ptr<Channel> channel_;
  std::atomic<bool> has_answered_ = false;
};

}  // namespace warmstore
