// The handlers of warmstore.v1.UpkeepService.

#include "server/rpc/call.h"
#include "storage/repair.h"
#include "storage/retention.h"
#include "storage/rewind.h"

namespace warmstore {
namespace {

template <typename Request, auto Move>
absl::Status MoveVersions(ServerState& state, Call& call) {
  Request request;
  WS_RETURN_IF_ERROR(call.ReadRequest(request));
  WS_ASSIGN_OR_RETURN(const auto moved, Move(state.store, request.ref()));
  v1::ListResponse response;
  response.mutable_versions()->Assign(moved.begin(), moved.end());
  return call.ReplyInParts(std::move(response), &v1::ListResponse::mutable_versions);
}

absl::Status RetainVersions(ServerState& state, Call& call) {
  v1::RetainRequest request;
  WS_RETURN_IF_ERROR(call.ReadRequest(request));
  WS_ASSIGN_OR_RETURN(const v1::RetainResponse response, Retain(state.store, request));
  return call.Reply(response);
}

absl::Status Collect(ServerState& state, Call& call) {
  WS_ASSIGN_OR_RETURN(const uint64_t freed, state.store.Collect([&] { return call.CheckAlive(); }));
  v1::CollectResponse response;
  response.set_freed_bytes(freed);
  return call.Reply(response);
}

absl::Status RepairStore(ServerState& state, Call& call) {
  WS_ASSIGN_OR_RETURN(v1::RepairResponse done,
                      Repair(state.store, [&] { return call.CheckAlive(); }));
  return call.ReplyInParts(std::move(done), &v1::RepairResponse::mutable_actions);
}

}  // namespace

Service UpkeepService() {
  return {"warmstore.v1.UpkeepService",
          {
              {"Rewind", MoveVersions<v1::RewindRequest, Rewind>},
              {"Restore", MoveVersions<v1::RestoreRequest, Restore>},
              {"Retain", RetainVersions},
              {"Collect", Collect},
              {"Repair", RepairStore},
          }};
}

}  // namespace warmstore
