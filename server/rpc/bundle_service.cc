#include "server/diff.h"
#include "server/rpc/results.h"
#include "server/save/saving.h"
#include "server/stripe.h"
#include "storage/retention.h"
#include "storage/tensor_reader.h"
#include "storage/verify.h"

namespace warmstore {
namespace {

absl::Status Acknowledge(const v1::VersionInfo& version, Call& call) {
  v1::SaveResponse response;
  *response.mutable_version() = version;
  return call.Reply(response);
}

absl::Status Save(ServerState& state, Call& call) {
  Saving saving(state.store);
  WS_RETURN_IF_ERROR(call.ForEachRequest<v1::SaveRequest>(
      [&](const v1::SaveRequest& request, std::span<const Bytes> payload) {
        return saving.Take(request, payload);
      }));
  WS_ASSIGN_OR_RETURN(const v1::VersionInfo version, std::move(saving).Commit());
  return Acknowledge(version, call);
}

absl::Status SavePart(ServerState& state, Call& call) {
  const std::unique_ptr<RankSave> part = state.store.backend().bucket() != nullptr
                                             ? state.shared_attempts.NewPart()
                                             : std::make_unique<Attempts::Part>(state.attempts);
  bool has_joined = false;
  WS_RETURN_IF_ERROR(call.ForEachRequest<v1::SaveRequest>(
      [&](const v1::SaveRequest& request, std::span<const Bytes> payload) {
        WS_RETURN_IF_ERROR(part->Take(request, payload));
        return std::exchange(has_joined, true) ? absl::OkStatus() : call.Reply(v1::SaveResponse());
      }));
  WS_ASSIGN_OR_RETURN(const v1::VersionInfo version,
                      part->Commit([&] { return call.CheckAlive(); }));
  return Acknowledge(version, call);
}

absl::Status List(ServerState& state, Call& call) {
  v1::ListRequest request;
  WS_RETURN_IF_ERROR(call.ReadRequest(request));
  WS_ASSIGN_OR_RETURN(auto versions, state.store.List(request.name()));
  v1::ListResponse response;
  for (v1::VersionInfo& version : versions) *response.add_versions() = std::move(version);
  return call.ReplyInParts(std::move(response), &v1::ListResponse::mutable_versions);
}

absl::Status Show(ServerState& state, Call& call) {
  v1::ShowRequest request;
  WS_RETURN_IF_ERROR(call.ReadRequest(request));
  WS_ASSIGN_OR_RETURN(VersionReader version, state.store.Read(request.ref()));
  v1::ShowResponse response;
  *response.mutable_version() = version.info();
  std::vector<stored::TensorRecord> records;
  if (request.names().empty()) {
    WS_ASSIGN_OR_RETURN(*response.mutable_metadata(), version.ReadMetadata());
    if (request.version_only()) return call.Reply(response);
    WS_ASSIGN_OR_RETURN(records, version.ListTensors());
  }
  for (const std::string& name : request.names()) {
    WS_ASSIGN_OR_RETURN(records.emplace_back(), version.FindTensor(name, request.kind()));
  }
  for (stored::TensorRecord& record : records) {
    response.mutable_tensors()->AddAllocated(record.release_info());
  }
  return call.ReplyInParts(std::move(response), &v1::ShowResponse::mutable_tensors);
}

absl::Status Read(ServerState& state, Call& call) {
  v1::ReadRequest request;
  Buffer rows;
  MemoryCharge selections;
  const auto take = [&](v1::ReadRequest& part, auto) {
    rows.Append(AsBytes(part.rows()));
    part.clear_rows();
    request.MergeFrom(part);
    // A small read never waits.
    if (selections.bytes() > 0 || request.ByteSizeLong() > kMessageBytes / 4)
      selections.Set(selections.bytes() + part.SpaceUsedLong());
    return absl::OkStatus();
  };
  WS_RETURN_IF_ERROR(
      call.ForEachRequest<v1::ReadRequest>(take, [&] { return request.takes_referrals(); }));
  if (request.gather() ? request.selections_size() != 1 || request.selections(0).has_box()
                       : rows.size() > 0) {
    return InvalidArgument("rows need `gather` and exactly one selection, without a box");
  }

  WS_ASSIGN_OR_RETURN(VersionReader version, state.store.Read(request.ref(), request.version_id()));
  WS_ASSIGN_OR_RETURN(Stripe stripe, Stripe::Of(request));
  if (request.gather() && request.stripe() > 0) return absl::OkStatus();
  Results results(call, request.takes_referrals());
  uint32_t target = 0;
  if (request.all_arrays()) {
    if (!request.selections().empty())
      return InvalidArgument("give all_arrays or selections, not both");
    WS_ASSIGN_OR_RETURN(auto records, version.ListTensors());
    for (stored::TensorRecord& record : records) {
      if (record.info().kind() != v1::KIND_ARRAY || !record.info().alias_of().empty()) continue;
      TensorReader tensor(version, std::move(record));
      results.SetTarget(target++);
      WS_RETURN_IF_ERROR(stripe.Read(tensor, Box::Whole(tensor.shape()), results.sink()));
    }
  }
  for (const v1::Selection& selection : request.selections()) {
    WS_ASSIGN_OR_RETURN(auto tensor,
                        TensorReader::Open(version, selection.name(), selection.kind()));
    const Box box = selection.has_box() ? FromProto(selection.box()) : Box::Whole(tensor.shape());
    results.SetTarget(target++);
    WS_RETURN_IF_ERROR(request.gather() ? tensor.Gather(rows.As<int64_t>(), results.sink())
                                        : stripe.Read(tensor, box, results.sink()));
  }
  return results.Finish();
}

absl::Status Delete(ServerState& state, Call& call) {
  v1::DeleteRequest request;
  WS_RETURN_IF_ERROR(call.ReadRequest(request));
  WS_RETURN_IF_ERROR(DeleteUnlessPinned(state.store, request.ref(), request.version_id()));
  return call.Reply(v1::DeleteResponse());
}

absl::Status VerifyVersions(ServerState& state, Call& call) {
  v1::VerifyRequest request;
  WS_RETURN_IF_ERROR(call.ReadRequest(request));
  WS_ASSIGN_OR_RETURN(v1::VerifyResponse findings,
                      Verify(state.store, request.ref(), [&] { return call.CheckAlive(); }));
  return call.ReplyInParts(std::move(findings), &v1::VerifyResponse::mutable_damage);
}

absl::Status DiffVersions(ServerState& state, Call& call) {
  v1::DiffRequest request;
  WS_RETURN_IF_ERROR(call.ReadRequest(request));
  WS_ASSIGN_OR_RETURN(VersionReader old_version, state.store.Read(request.old_ref()));
  WS_ASSIGN_OR_RETURN(VersionReader new_version, state.store.Read(request.new_ref()));
  WS_ASSIGN_OR_RETURN(v1::DiffResponse found,
                      Diff(old_version, new_version, [&] { return call.CheckAlive(); }));
  return call.ReplyInParts(std::move(found), &v1::DiffResponse::mutable_differences);
}

}  // namespace

Service BundleService() {
  return {"warmstore.v1.BundleService",
          {
              {"Save", Save},
              {"SavePart", SavePart},
              {"List", List, Method::kOnlyReads},
              {"Show", Show, Method::kOnlyReads},
              {"Read", Read, Method::kOnlyReads},
              {"Delete", Delete},
              {"Verify", VerifyVersions, Method::kOnlyReads},
              {"Diff", DiffVersions, Method::kOnlyReads},
          }};
}

}  // namespace warmstore
