#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "client/transport/replicas.h"
#include "client/transport/reply.h"
#include "client/transport/request.h"
#include "client/transport/store_lease.h"

namespace warmstore {

struct ConnectOptions {
  // Of a server, or of several replicas with commas between.
  // Empty takes WARMSTORE_SERVER, or else kDefaultAddress.
  std::string address;
  // Empty takes WARMSTORE_TOKEN, or else the user's token file.
  std::string token;
  // With a CA, it uses TLS. Unset takes WARMSTORE_TLS_CA, WARMSTORE_TLS_CLIENT_CERT and
  // WARMSTORE_TLS_CLIENT_KEY.
  std::optional<Tls> tls;
  // Bounds each call, retries included.
  std::optional<std::chrono::duration<double>> timeout;
  // How long a call keeps trying to regain a server that has answered before.
  std::chrono::duration<double> reconnect_for = std::chrono::seconds(30);
  Interrupted interrupted;
  // For Open: the folder that pipelines read. A server that is running must have the same.
  std::filesystem::path data_root;
};

class Connection;

// A call that is sent bit by bit, and so cannot be sent again. For one thread at a
// time. Destroying it unfinished cancels it.
class OpenCall {
 public:
  OpenCall(std::shared_ptr<Connection> connection, std::string method,
           std::unique_ptr<ClientStream> stream, std::string question)
      : connection_(std::move(connection)),
        method_(std::move(method)),
        stream_(std::move(stream)),
        question_(std::move(question)) {}

  // Returns once `request`'s memory is no longer needed. A failure ends the call.
  absl::Status Send(const Request& request);

  absl::Status Finish(Reply& reply);

 private:
  absl::Status End(Reply& reply);

  std::shared_ptr<Connection> connection_;
  std::string method_;
  std::unique_ptr<ClientStream> stream_;
  Request question_;
  absl::Status failure_;
};

// Makes calls from serialized messages and the caller's memory, so that every
// language shares its framing, verification and retries. Thread-safe.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  static absl::StatusOr<std::shared_ptr<Connection>> Connect(ConnectOptions options);

  // Uses the server of the store in a folder, starting `program` as one if need be.
  static absl::StatusOr<std::shared_ptr<Connection>> Open(const std::filesystem::path& store,
                                                          const std::string& program,
                                                          ConnectOptions options);

  // `method` is like "BundleService/Save". Every method is safe to repeat.
  absl::Status Call(const std::string& method, const Request& request, Reply& reply);

  // Sends `first`, and waits for one message in answer. The call has no deadline. If the
  // connection is lost later, the message `question` asks for the outcome.
  absl::StatusOr<OpenCall> Begin(const std::string& method, const Request& first,
                                 std::string question);

  const std::string& address() const { return options_.address; }
  const std::string& token() const { return options_.token; }
  // The environment in which another process connects in the same way.
  std::map<std::string, std::string> AsVariables() const;

 private:
  friend class ElementStream;

  explicit Connection(ConnectOptions options) : options_(std::move(options)) {}

  using Try = absl::FunctionRef<absl::Status(Channel&, const Interrupted&)>;

  // Repeats `try_once`, on each replica in turn, while none is within reach, for a while.
  absl::Status Retry(const Interrupted& interrupted, const std::string& group, Try try_once);
  absl::Status TryEach(const Interrupted& interrupted, const std::string& group, Try try_once);
  absl::Status CallOne(const std::string& method, const Request& request, Deadline deadline,
                       const Interrupted& interrupted,
                       absl::FunctionRef<absl::Status(ClientStream&)> receive);
  // Gives nothing if the server's files could not be read here.
  std::optional<absl::Status> CallForReferrals(const std::string& method, Request request,
                                               Deadline deadline, Reply& reply);
  absl::Status ReadInStripes(const Request& request, Deadline deadline, const Reply& reply,
                             size_t num_stripes);

  ConnectOptions options_;
  std::unique_ptr<StoreLease> lease_;
  std::unique_ptr<Replicas> replicas_;
  std::atomic<bool> has_answered_ = false;
  std::atomic<bool> offers_referrals_ = false;  // As the server last said.
  std::atomic<bool> may_reach_files_ = address().starts_with("unix:");
};

}  // namespace warmstore
