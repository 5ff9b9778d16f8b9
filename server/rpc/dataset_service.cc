#include "server/dataset/iteration.h"
#include "server/rpc/call.h"

namespace warmstore {
namespace {

absl::Status Iterate(ServerState& state, Call& call) {
  Iteration iteration(state.datasets, call, [&] { call.Cancel(); });
  WS_RETURN_IF_ERROR(call.ForEachRequest<v1::IterateRequest>(
      [&](v1::IterateRequest& part, auto payload) { return iteration.Take(part, payload); },
      [&] { return iteration.is_complete(); }));
  return iteration.Run([&] { return call.CheckAlive(); });
}

absl::Status Exchange(ServerState& state, Call& call) {
  v1::ExchangeRequest request;
  WS_RETURN_IF_ERROR(call.ReadRequest(request));
  WS_ASSIGN_OR_RETURN(
      const v1::ExchangeResponse response,
      state.datasets.exchanges.Exchange(request, [&] { return call.CheckAlive(); }));
  return call.Reply(response);
}

}  // namespace

Service DatasetService() {
  return {"warmstore.v1.DatasetService",
          {{"Iterate", Iterate, Method::kOnlyReads, /*is_resumable=*/true},
           {"Exchange", Exchange, Method::kOnlyReads}}};
}

}  // namespace warmstore
