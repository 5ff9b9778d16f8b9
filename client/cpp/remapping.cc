#include "client/cpp/batched_request.h"
#include "client/cpp/client.h"
#include "proto/conversions.h"
#include "tensor/missing_cells.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

void AddVocabulary(const VocabularyArgument& argument, int field, Request& request) {
  if (const auto* tokens = std::get_if<const Vocabulary*>(&argument)) {
    request.AddVocabulary({field}, **tokens);
  } else {
    request.AddField({field, v1::Vocabulary::kStoredFieldNumber},
                     std::get<v1::StoredVocabulary>(argument).SerializeAsString());
  }
}

}  // namespace

absl::StatusOr<Remapping> Client::GenerateVocabRemapping(
    const VocabularyArgument& new_vocab, const VocabularyArgument& old_vocab,
    const VocabRemappingOptions& options) const {
  using Message = v1::GenerateVocabRemappingRequest;
  Message message;
  message.set_new_vocab_offset(options.new_vocab_offset);
  if (options.num_new_vocab) message.set_num_new_vocab(*options.num_new_vocab);
  message.set_old_vocab_size(options.old_vocab_size);
  message.set_on_duplicate(options.on_duplicate);
  Request request(message.SerializeAsString());
  AddVocabulary(old_vocab, Message::kOldVocabFieldNumber, request);
  AddVocabulary(new_vocab, Message::kNewVocabFieldNumber, request);

  using Response = v1::GenerateVocabRemappingResponse;
  Buffer ids;
  Reply reply;
  reply.Divert(Response::kRemappingFieldNumber, ids);
  WS_ASSIGN_OR_RETURN(const auto response, Call<Response>("RemapService/GenerateVocabRemapping",
                                                          request, std::move(reply)));
  return Remapping{std::move(ids), response.num_present()};
}

absl::StatusOr<Tensor> Client::LoadAndRemapMatrix(const std::string& ref, const std::string& name,
                                                  std::span<const int64_t> row_remapping,
                                                  const MatrixRemappingOptions& options) const {
  WS_ASSIGN_OR_RETURN(const v1::ShowResponse shown, Show(ref, {&name, 1}));
  Tensor matrix{DTypeOf(shown.tensors(0)), ShapeOf(shown.tensors(0))};
  if (!matrix.shape.empty()) matrix.shape[0] = std::ssize(row_remapping);
  if (matrix.shape.size() == 2 && !options.col_remapping.empty()) {
    matrix.shape[1] = std::ssize(options.col_remapping);
  }
  Reply reply;
  WS_RETURN_IF_ERROR(ReceiveInto(matrix, reply));

  using Message = v1::LoadAndRemapMatrixRequest;
  Message message;
  message.set_ref(RefOf(shown.version()));
  message.set_version_id(shown.version().id());
  message.set_old_tensor_name(name);
  message.set_max_rows_in_memory(options.max_rows_in_memory);
  message.set_allow_repeats(options.allow_repeats);
  message.set_new_row_offset(options.new_row_offset);
  if (options.initializer) *message.mutable_initializer() = *options.initializer;
  const Bytes values = options.initializing_values;
  if (!values.empty() && IsFixedWidth(matrix.dtype)) {
    message.set_num_withheld_values(std::ssize(values) * 8 / TraitsOf(matrix.dtype).bits);
  }
  Request request(message.SerializeAsString());
  request.AddArray({Message::kRowRemappingFieldNumber}, AsBytes(row_remapping));
  request.AddArray({Message::kColRemappingFieldNumber}, AsBytes(options.col_remapping));
  WS_RETURN_IF_ERROR(connection_->Call("RemapService/LoadAndRemapMatrix", request, reply));

  if (values.empty()) return matrix;
  const MissingCells missing(row_remapping, options.col_remapping,
                             NumElements(Box::Whole(matrix.shape).WithinRow().size));
  WS_RETURN_IF_ERROR(missing.Fill(values, matrix.dtype, AsMutableBytes(matrix.data)));
  return matrix;
}

absl::StatusOr<v1::WarmStartResponse> Client::WarmStart(
    v1::WarmStartRequest request, std::span<const RemapArgument> remaps) const {
  using Message = v1::WarmStartRequest;
  // Pinned, so that a retry cannot start from the version that the first try made.
  WS_ASSIGN_OR_RETURN(const v1::VersionInfo source, Resolve(request.source_ref()));
  request.set_source_ref(RefOf(source));
  request.set_source_id(source.id());
  request.set_version_id(RandomId());

  google::protobuf::RepeatedPtrField<v1::TensorInfo> absent;
  absent.Swap(request.mutable_absent_tensors());
  BatchedRequest batches(std::move(request));
  for (v1::TensorInfo& tensor : absent)
    batches.Add(&Message::mutable_absent_tensors, std::move(tensor));
  Request whole = std::move(batches).Build();
  for (const RemapArgument& remap : remaps) {
    whole.AddField({Message::kRemapFieldNumber}, remap.options.SerializeAsString());
    AddVocabulary(remap.new_vocab, Message::kNewVocabFieldNumber, whole);
    if (remap.old_vocab) AddVocabulary(*remap.old_vocab, Message::kOldVocabFieldNumber, whole);
  }
  return Call<v1::WarmStartResponse>("RemapService/WarmStart", whole);
}

}  // namespace warmstore
