// What a handler sees of gRPC.
#pragma once

#include <google/protobuf/message_lite.h>

#include <optional>
#include <string_view>
#include <vector>

#include "server/save/attempts.h"
#include "server/save/shared_attempts.h"
#include "storage/store.h"
#include "tensor/memory_budget.h"
#include "wire/frame.h"

namespace warmstore {

// One authenticated call.
class Call : public MessageStream {
 public:
  // Fails once the client has gone or its deadline has passed.
  virtual absl::Status CheckAlive() const = 0;
  // For any thread.
  virtual void Cancel() = 0;
  // Whether the client is on the machine that holds the data files.
  virtual bool CanRefer() const = 0;

  // Passes each request message to `take(Request&, payload)`, to the stream's end
  // or until `is_complete()`.
  template <typename Request, typename Take>
  absl::Status ForEachRequest(
      const Take& take, absl::FunctionRef<bool()> is_complete = [] { return false; }) {
    Request request;
    while (std::optional<IncomingMessage> message = Receive()) {
      WS_ASSIGN_OR_RETURN(const ParsedMessage parsed, ParseMessage(*std::move(message)));
      WS_RETURN_IF_ERROR(Parse(parsed.fields, request));
      WS_RETURN_IF_ERROR(take(request, std::span<const Bytes>(parsed.payload)));
      if (is_complete()) break;
    }
    return CheckAlive();
  }

  // For methods that take one message.
  absl::Status ReadRequest(google::protobuf::MessageLite& request);

  absl::Status Reply(const google::protobuf::MessageLite& response) {
    return Send({response.SerializeAsString()});
  }

  // Sends `response` in as many messages as its repeated `field` takes. Its
  // other fields go in the first.
  template <typename Response, typename Field>
  absl::Status ReplyInParts(Response response, Field* (Response::*field)()) {
    Field items;
    items.Swap((response.*field)());
    size_t size = 0;
    for (auto& item : items) {
      size += item.ByteSizeLong();
      *(response.*field)()->Add() = std::move(item);
      if (size < kMessageBytes) continue;
      WS_RETURN_IF_ERROR(Reply(response));
      response.Clear();
      size = 0;
    }
    return Reply(response);
  }

 private:
  static absl::Status Parse(const std::string& bytes, google::protobuf::MessageLite& request);
};

struct Datasets;

// What handlers share.
struct ServerState {
  Store& store;
  Datasets& datasets;
  MemoryBudget& memory;
  int max_calls;
  int max_iterators;
  Attempts attempts{store};
  SharedAttempts shared_attempts{store};
};

struct Method {
  enum Access : bool { kWrites, kOnlyReads };

  const char* name;
  absl::Status (*handle)(ServerState&, Call&);
  Access access = kWrites;
  // Its clients go on with the next server, so a stopping one does not wait for it.
  bool is_resumable = false;
};

struct Service {
  const char* name;
  std::vector<Method> methods;
};

// gRPC's own, under both its names. gRPC would offer it without the token.
std::vector<Service> ReflectionServices();

// The rest.
std::vector<Service> OwnServices();
Service BundleService();
Service DatasetService();
Service RemapService();
Service UpkeepService();

}  // namespace warmstore
