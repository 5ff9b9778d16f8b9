#include <filesystem>

#include "server/remap/matrix_remapping.h"
#include "server/remap/vocab_remapping.h"
#include "server/remap/vocabulary_input.h"
#include "server/rpc/results.h"
#include "server/warm_start/warm_start.h"

namespace warmstore {
namespace {

absl::Status ReplyWithRemapping(const VocabRemapping& remapping, Call& call) {
  std::span<const int64_t> ids = remapping.ids.As<int64_t>();
  v1::GenerateVocabRemappingResponse response;
  do {
    const auto part = ids.first(std::min(ids.size(), kMessageBytes / sizeof(int64_t)));
    ids = ids.subspan(part.size());
    response.mutable_remapping()->Assign(part.begin(), part.end());
    if (ids.empty()) response.set_num_present(remapping.num_present);
    WS_RETURN_IF_ERROR(call.Reply(response));
  } while (!ids.empty());
  return absl::OkStatus();
}

absl::Status RemapVocabulary(ServerState& state, Call& call) {
  using Request = v1::GenerateVocabRemappingRequest;
  Request options;
  VocabularyInput new_input;
  VocabularyInput old_input;
  WS_RETURN_IF_ERROR(call.ForEachRequest<Request>([&](Request& part, auto) {
    new_input.Add(part.new_vocab());
    old_input.Add(part.old_vocab());
    part.clear_new_vocab();
    part.clear_old_vocab();
    part.DiscardUnknownFields();
    options.MergeFrom(part);
    return absl::OkStatus();
  }));
  WS_ASSIGN_OR_RETURN(const Vocabulary new_vocab,
                      Annotate(new_input.Finish(state.store), "new_vocab"));
  WS_ASSIGN_OR_RETURN(const Vocabulary old_vocab,
                      Annotate(old_input.Finish(state.store), "old_vocab"));
  WS_ASSIGN_OR_RETURN(const VocabRemapping remapping,
                      GenerateVocabRemapping(new_vocab, old_vocab, options));
  return ReplyWithRemapping(remapping, call);
}

absl::Status RemapMatrix(ServerState& state, Call& call) {
  using Request = v1::LoadAndRemapMatrixRequest;
  Request options;
  Buffer rows;
  Buffer columns;
  Spool values(state.store.folder());
  const auto take = [&](Request& part, auto) {
    rows.Append(AsBytes(part.row_remapping()));
    columns.Append(AsBytes(part.col_remapping()));
    WS_RETURN_IF_ERROR(values.Append(AsBytes(part.initializing_values())));
    if (std::error_code ignored;
        values.size() > kMessageBytes &&
        values.size() >
            std::filesystem::space(state.store.folder().ScratchFolder(), ignored).available) {
      return ResourceExhausted(
          "initializing_values take over half of the room on the server's disk");
    }
    part.clear_row_remapping();
    part.clear_col_remapping();
    part.clear_initializing_values();
    part.DiscardUnknownFields();
    options.MergeFrom(part);
    return absl::OkStatus();
  };
  WS_RETURN_IF_ERROR(call.ForEachRequest<Request>(take, [&] { return options.takes_referrals(); }));

  WS_ASSIGN_OR_RETURN(VersionReader version, state.store.Read(options.ref(), options.version_id()));
  WS_ASSIGN_OR_RETURN(TensorReader tensor, TensorReader::Open(version, options.old_tensor_name()));
  const MatrixMaps maps{rows.As<int64_t>(), columns.As<int64_t>(), values};
  WS_ASSIGN_OR_RETURN(MatrixRemapping remapping, MatrixRemapping::Plan(tensor, maps, options));

  v1::LoadAndRemapMatrixResponse header;
  *header.mutable_output() =
      MakeTensorInfo(tensor.info().name(), tensor.dtype(), remapping.shape());
  WS_RETURN_IF_ERROR(call.Reply(header));
  Results results(call, options.takes_referrals());
  WS_RETURN_IF_ERROR(remapping.Run(results.sink()));
  return results.Finish();
}

absl::Status StartWarm(ServerState& state, Call& call) {
  WarmStartInput input;
  WS_RETURN_IF_ERROR(call.ForEachRequest<v1::WarmStartRequest>(
      [&](v1::WarmStartRequest& part, auto) { return input.Add(part); }));
  WS_ASSIGN_OR_RETURN(v1::WarmStartResponse report,
                      WarmStart(state.store, std::move(input), [&] { return call.CheckAlive(); }));
  return call.ReplyInParts(std::move(report), &v1::WarmStartResponse::mutable_tensors);
}

}  // namespace

Service RemapService() {
  return {"warmstore.v1.RemapService",
          {
              {"GenerateVocabRemapping", RemapVocabulary, Method::kOnlyReads},
              {"LoadAndRemapMatrix", RemapMatrix, Method::kOnlyReads},
              {"WarmStart", StartWarm},
          }};
}

}  // namespace warmstore
