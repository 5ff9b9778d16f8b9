#include "client/cpp/client.h"

namespace warmstore {

absl::StatusOr<data::Iterator> Client::Iterate(const data::Dataset& dataset,
                                               v1::IterateRequest options,
                                               std::span<const std::string_view> states) const {
  v1::IterateRequest resume;
  resume.mutable_resume_ref()->swap(*options.mutable_resume_ref());
  resume.mutable_resume_name()->swap(*options.mutable_resume_name());
  Request origin(resume.SerializeAsString());
  ElementStream::AddStates(states, origin);
  WS_ASSIGN_OR_RETURN(Request pipeline, data::RequestFor(dataset));
  pipeline.AddMessage(options.SerializeAsString());
  pipeline.set_group(options.member().group());
  WS_ASSIGN_OR_RETURN(auto stream,
                      ElementStream::Open(connection_, std::move(pipeline), std::move(origin)));
  return data::Iterator(std::move(stream));
}

absl::StatusOr<v1::ExchangeResponse> Client::Exchange(const v1::ExchangeRequest& request) const {
  Request sent(request.SerializeAsString());
  sent.set_group(request.member().group());
  return Call<v1::ExchangeResponse>("DatasetService/Exchange", sent);
}

}  // namespace warmstore
