#include "client/cpp/batched_request.h"
#include "client/cpp/client.h"
#include "client/formats/checkpoint.h"
#include "proto/conversions.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

TensorSource AsTensor(const std::string& name, const std::string& contents) {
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

}  // namespace

absl::StatusOr<v1::VersionInfo> Client::Save(const std::string& name,
                                             std::span<const TensorSource> tensors,
                                             const SaveOptions& options) const {
  v1::SaveRequest first;
  first.set_name(name);
  if (options.step) first.set_step(*options.step);
  first.set_version_id(RandomId());
  first.mutable_metadata()->insert(options.metadata.begin(), options.metadata.end());
  std::vector<TensorSource> files;
  for (const auto& [file, contents] : options.files) files.push_back(AsTensor(file, contents));

  BatchedRequest declarations(std::move(first));
  std::vector<const TensorSource*> sources;
  Meter meter(options.progress);
  const auto declare = [&](std::span<const TensorSource> group, v1::TensorKind kind) {
    for (const TensorSource& tensor : group) {
      declarations.Add(&v1::SaveRequest::mutable_tensors, Declare(tensor, kind));
      sources.push_back(&tensor);
      meter.Expect(tensor);
    }
  };
  declare(tensors, v1::KIND_ARRAY);
  declare(files, v1::KIND_FILE);

  Request request = std::move(declarations).Build();
  request.AddPayload([&](ByteSink& sink) {
    Meter this_try = meter;
    for (const TensorSource* tensor : sources) {
      for (const SliceSource& slice : tensor->slices)
        WS_RETURN_IF_ERROR(this_try.Write(tensor->name, slice, sink));
    }
    return absl::OkStatus();
  });
  for (const auto& [vocabulary_name, vocabulary] : options.vocabularies) {
    v1::SaveRequest start;
    start.mutable_vocabulary()->set_name(vocabulary_name);
    if (const auto layout = options.layouts.find(vocabulary_name);
        layout != options.layouts.end()) {
      *start.mutable_vocabulary()->mutable_layout() = layout->second;
    }
    request.AddMessage(start.SerializeAsString());
    request.AddVocabulary({v1::SaveRequest::kTokensFieldNumber}, *vocabulary);
  }
  v1::SaveRequest last;
  last.set_commit(true);
  request.AddMessage(last.SerializeAsString());
  WS_ASSIGN_OR_RETURN(const auto response, Call<v1::SaveResponse>("BundleService/Save", request));
  return response.version();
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
