#include "client/cpp/batched_request.h"
#include "client/cpp/client.h"
#include "client/formats/checkpoint.h"
#include "proto/conversions.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

TensorSource AsTensor(const std::string& name, std::string_view contents) {
  return WholeTensor(name, DType::kUint8, {std::ssize(contents)}, AsBytes(contents));
}

v1::TensorDeclaration Declare(const TensorSource& tensor, v1::TensorKind kind) {
  v1::TensorDeclaration declaration;
  *declaration.mutable_info() = MakeTensorInfo(tensor.name, tensor.dtype, tensor.shape);
  declaration.mutable_info()->set_kind(kind);
  for (const SliceSource& source : tensor.slices) {
    v1::Slice& slice = *declaration.add_slices();
    if (source.box != Box::Whole(tensor.shape)) *slice.mutable_box() = ToProto(source.box);
    slice.set_byte_size(source.byte_size);
  }
  return declaration;
}

// The messages and payloads for some of a version's contents, which it borrows.
absl::StatusOr<Request> RequestFor(v1::SaveRequest first, std::span<const TensorSource> tensors,
                                   const SaveOptions& options) {
  BatchedRequest declarations(std::move(first));
  std::vector<TensorSource>
      small;  // Files, iterators and row updates, in the order of their bytes.
  for (const TensorSource& tensor : tensors) {
    declarations.Add(&v1::SaveRequest::mutable_tensors, Declare(tensor, v1::KIND_ARRAY));
  }
  for (const auto& [name, contents] : options.files) {
    declarations.Add(&v1::SaveRequest::mutable_tensors,
                     Declare(small.emplace_back(AsTensor(name, contents)), v1::KIND_FILE));
  }
  for (const auto& [iterator, state] : options.iterators) {
    WS_ASSIGN_OR_RETURN(const auto parts, StoredParts(iterator, state));
    for (const auto& [name, contents] : parts) {
      declarations.Add(&v1::SaveRequest::mutable_tensors,
                       Declare(small.emplace_back(AsTensor(name, contents)), v1::KIND_ITERATOR));
    }
  }
  for (const UpdatedRows& update : options.row_updates) {
    v1::TensorDeclaration declaration;
    *declaration.mutable_info() =
        MakeTensorInfo(update.rows.name, update.rows.dtype, update.rows.shape);
    declaration.set_updates_rows(true);
    declarations.Add(&v1::SaveRequest::mutable_tensors, std::move(declaration));
    small.push_back(WholeTensor(update.rows.name, DType::kInt64, {std::ssize(update.ids)},
                                AsBytes(update.ids)));
    small.push_back(update.rows);
  }

  Request request = std::move(declarations).Build();
  request.AddPayload(
      [tensors, small = std::move(small), progress = options.progress](ByteSink& sink) {
        Meter meter(progress);
        for (const auto group : {tensors, std::span(small)}) {
          for (const TensorSource& tensor : group) meter.Expect(tensor);
        }
        for (const auto group : {tensors, std::span(small)}) {
          for (const TensorSource& tensor : group) {
            for (const SliceSource& slice : tensor.slices)
              WS_RETURN_IF_ERROR(meter.Write(tensor.name, slice, sink));
          }
        }
        return absl::OkStatus();
      });
  for (const auto& [name, vocabulary] : options.vocabularies) {
    v1::VocabularyDeclaration declaration;
    declaration.set_name(name);
    if (options.layouts.contains(name)) *declaration.mutable_layout() = options.layouts.at(name);
    request.AddField({v1::SaveRequest::kVocabularyFieldNumber}, declaration.SerializeAsString());
    request.AddVocabulary({v1::SaveRequest::kTokensFieldNumber}, *vocabulary);
  }
  return request;
}

absl::Status Send(OpenCall& call, std::span<const TensorSource> tensors,
                  const SaveOptions& options) {
  WS_ASSIGN_OR_RETURN(const Request request, RequestFor({}, tensors, options));
  return call.Send(request);
}

std::string CommitMessage() {
  v1::SaveRequest last;
  last.set_commit(true);
  return last.SerializeAsString();
}

}  // namespace

absl::StatusOr<v1::SaveRequest> Client::FirstMessage(const std::string& name,
                                                     const SaveOptions& options) const {
  v1::SaveRequest first;
  first.set_name(name);
  if (options.step) first.set_step(*options.step);
  first.set_version_id(RandomId());
  first.mutable_metadata()->insert(options.metadata.begin(), options.metadata.end());
  if (!options.base.empty()) {
    WS_ASSIGN_OR_RETURN(const v1::VersionInfo base, Resolve(options.base));
    first.set_base(RefOf(base));
    first.set_base_id(base.id());
  }
  return first;
}

absl::StatusOr<v1::VersionInfo> Client::Save(const std::string& name,
                                             std::span<const TensorSource> tensors,
                                             const SaveOptions& options) const {
  WS_ASSIGN_OR_RETURN(v1::SaveRequest first, FirstMessage(name, options));
  WS_ASSIGN_OR_RETURN(Request request, RequestFor(std::move(first), tensors, options));
  return CommitSave(std::move(request));
}

absl::StatusOr<v1::VersionInfo> Client::CommitSave(Request request) const {
  request.AddMessage(CommitMessage());
  WS_ASSIGN_OR_RETURN(const auto response, Call<v1::SaveResponse>("BundleService/Save", request));
  return response.version();
}

absl::StatusOr<Writer> Client::StartWriter(const std::string& name, const v1::Writer& rank,
                                           const SaveOptions& options) const {
  WS_ASSIGN_OR_RETURN(v1::SaveRequest first, FirstMessage(name, options));
  *first.mutable_writer() = rank;
  const Request opening(first.SerializeAsString());
  first.mutable_writer()->set_only_asks(true);
  WS_ASSIGN_OR_RETURN(OpenCall call, connection_->Begin("BundleService/SavePart", opening,
                                                        first.SerializeAsString()));
  WS_RETURN_IF_ERROR(Send(call, {}, options));
  return Writer(std::move(call));
}

absl::Status Writer::Put(std::span<const TensorSource> tensors,
                         std::span<const UpdatedRows> row_updates) {
  return Send(call_, tensors, {.row_updates = {row_updates.begin(), row_updates.end()}});
}

absl::Status Writer::PutIterator(const std::string& name, const std::string& state) {
  return Send(call_, {}, {.iterators = {{name, state}}});
}

absl::StatusOr<v1::VersionInfo> Writer::Commit() {
  WS_RETURN_IF_ERROR(call_.Send(Request(CommitMessage())));
  Reply reply;
  WS_RETURN_IF_ERROR(call_.Finish(reply));
  v1::SaveResponse response;
  if (response.ParseFromString(reply.fields())) return response.version();
  return Internal("the server's answer to SavePart is malformed");
}

absl::StatusOr<v1::VersionInfo> Client::Import(const std::filesystem::path& path,
                                               const std::string& name,
                                               const ImportOptions& options) const {
  WS_ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpoint(path));
  WS_ASSIGN_OR_RETURN(const ModelAssets assets, ReadModelAssets(path, options.vocabulary));
  SaveOptions saving = SaveOptions::With(assets);
  saving.step = options.step;
  saving.progress = options.progress;
  for (const auto& [key, text] : checkpoint.metadata) saving.metadata[key].set_text(text);
  return Save(name, checkpoint.tensors, saving);
}

SaveOptions SaveOptions::With(const ModelAssets& assets) {
  SaveOptions options{.files = assets.files};
  if (assets.vocabulary) options.vocabularies["tokens"] = &*assets.vocabulary;
  return options;
}

}  // namespace warmstore
