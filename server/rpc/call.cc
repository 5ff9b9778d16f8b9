#include "server/rpc/call.h"

namespace warmstore {

std::vector<Service> OwnServices() {
  return {BundleService(), DatasetService(), RemapService(), UpkeepService()};
}

absl::Status Call::ReadRequest(google::protobuf::MessageLite& request) {
  std::optional<IncomingMessage> message = Receive();
  if (!message) return InvalidArgument("the call has no request");
  WS_ASSIGN_OR_RETURN(const ParsedMessage parsed, ParseMessage(*std::move(message)));
  return Parse(parsed.fields, request);
}

absl::Status Call::Parse(const std::string& bytes, google::protobuf::MessageLite& request) {
  if (request.ParseFromString(bytes)) return absl::OkStatus();
  return InvalidArgument("the request is not a valid {}; are its names UTF-8?",
                         std::string(request.GetTypeName()));
}

}  // namespace warmstore
