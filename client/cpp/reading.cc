#include "client/cpp/batched_request.h"
#include "client/cpp/client.h"
#include "proto/conversions.h"

namespace warmstore {
namespace {

constexpr const char* kRead = "BundleService/Read";

// Pins the version that was shown, whatever has been saved since.
v1::ReadRequest ReadOf(const v1::VersionInfo& version) {
  v1::ReadRequest request;
  request.set_ref(RefOf(version));
  request.set_version_id(version.id());
  return request;
}

std::vector<v1::Selection> WholeArrays(std::span<const std::string> names) {
  std::vector<v1::Selection> selections(names.size());
  for (size_t i = 0; i < names.size(); ++i) selections[i].set_name(names[i]);
  return selections;
}

}  // namespace

absl::Status Client::ReceiveInto(Tensor& tensor, Reply& reply) {
  WS_RETURN_IF_ERROR(DTypeFromNumber(static_cast<int>(tensor.dtype)).status());
  WS_RETURN_IF_ERROR(CheckShape(tensor.shape));
  if (!IsFixedWidth(tensor.dtype)) {
    reply.AddTarget(tensor.data);
    return absl::OkStatus();
  }
  WS_ASSIGN_OR_RETURN(const uint64_t size, ByteSize(tensor.dtype, NumElements(tensor.shape)));
  tensor.data.Resize(size);
  reply.AddTarget(AsMutableBytes(tensor.data));
  return absl::OkStatus();
}

absl::Status Client::ReadSelections(const v1::VersionInfo& version,
                                    std::vector<v1::Selection> selections, Reply reply) const {
  BatchedRequest request(ReadOf(version));
  for (v1::Selection& selection : selections) {
    request.Add(&v1::ReadRequest::mutable_selections, std::move(selection));
  }
  return Call<v1::ReadResponse>(kRead, std::move(request).Build(), std::move(reply)).status();
}

absl::StatusOr<std::map<std::string, Tensor>> Client::Load(const std::string& ref) const {
  WS_ASSIGN_OR_RETURN(const v1::ShowResponse shown, Show(ref));
  std::map<std::string, Tensor> tensors;
  std::vector<std::string> names;
  Reply reply;
  for (const v1::TensorInfo& info : shown.tensors()) {
    if (info.kind() != v1::KIND_ARRAY) continue;
    names.push_back(info.name());
    WS_RETURN_IF_ERROR(ReceiveInto(tensors[info.name()] = {DTypeOf(info), ShapeOf(info)}, reply));
  }
  WS_RETURN_IF_ERROR(ReadSelections(shown.version(), WholeArrays(names), std::move(reply)));
  return tensors;
}

absl::Status Client::LoadInto(const std::string& ref,
                              const std::map<std::string, MutableBytes>& targets) const {
  std::vector<std::string> names;
  Reply reply;
  for (const auto& [name, memory] : targets) {
    names.push_back(name);
    reply.AddTarget(memory);
  }
  WS_ASSIGN_OR_RETURN(const v1::ShowResponse shown, Show(ref, names));
  if (names.empty()) return absl::OkStatus();
  for (const v1::TensorInfo& info : shown.tensors()) {
    const size_t room = targets.at(info.name()).size();
    if (room == info.byte_size()) continue;
    return InvalidArgument("{} in {} takes {} bytes, but its target has {}", Quoted(info.name()),
                           RefOf(shown.version()), info.byte_size(), room);
  }
  return ReadSelections(shown.version(), WholeArrays(names), std::move(reply));
}

absl::StatusOr<Tensor> Client::Read(const std::string& ref, const std::string& name,
                                    const std::optional<Box>& box, v1::TensorKind kind) const {
  WS_ASSIGN_OR_RETURN(const v1::ShowResponse shown, Show(ref, {&name, 1}, kind));
  Tensor tensor{DTypeOf(shown.tensors(0)), ShapeOf(shown.tensors(0))};
  v1::ReadRequest request = ReadOf(shown.version());
  v1::Selection& selection = *request.add_selections();
  selection.set_name(name);
  selection.set_kind(kind);
  if (box) {
    WS_RETURN_IF_ERROR(Annotate(CheckWithin(*box, tensor.shape), Quoted(name)));
    *selection.mutable_box() = ToProto(*box);
    tensor.shape = box->size;
  }
  Reply reply;
  WS_RETURN_IF_ERROR(ReceiveInto(tensor, reply));
  WS_RETURN_IF_ERROR(connection_->Call(kRead, Request(request.SerializeAsString()), reply));
  return tensor;
}

absl::StatusOr<Tensor> Client::Gather(const std::string& ref, const std::string& name,
                                      std::span<const int64_t> rows) const {
  WS_ASSIGN_OR_RETURN(const v1::ShowResponse shown, Show(ref, {&name, 1}));
  Tensor tensor{DTypeOf(shown.tensors(0)), ShapeOf(shown.tensors(0))};
  if (!tensor.shape.empty()) tensor.shape[0] = std::ssize(rows);
  v1::ReadRequest first = ReadOf(shown.version());
  first.add_selections()->set_name(name);
  first.set_gather(true);
  Request request(first.SerializeAsString());
  request.AddArray({v1::ReadRequest::kRowsFieldNumber}, AsBytes(rows));
  Reply reply;
  WS_RETURN_IF_ERROR(ReceiveInto(tensor, reply));
  WS_RETURN_IF_ERROR(connection_->Call(kRead, request, reply));
  return tensor;
}

}  // namespace warmstore
