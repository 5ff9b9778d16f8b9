#include "client/cpp/batched_request.h"
#include "client/cpp/client.h"
#include "client/formats/checkpoint.h"
#include "proto/conversions.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

// Reports progress, and holds a source to the size that it declared.
class MeteredSink final : public ByteSink {
 public:
  MeteredSink(ByteSink& sink, const Progress& progress, uint64_t total)
      : sink_(sink), progress_(progress), total_(total) {}

  absl::StatusOr<MutableBytes> Extend(size_t size) override {
    done_ += size;
    if (progress_) progress_(done_, total_);
    return sink_.Extend(size);
  }

  absl::Status Write(const TensorSource& tensor) {
    for (const SliceSource& slice : tensor.slices) {
      const uint64_t start = done_;
      WS_RETURN_IF_ERROR(slice.write(*this));
      if (done_ - start == slice.byte_size) continue;
      return InvalidArgument("{}: a slice of {} bytes gave {}", Quoted(tensor.name),
                             slice.byte_size, done_ - start);
    }
    return absl::OkStatus();
  }

 private:
  ByteSink& sink_;
  const Progress& progress_;
  uint64_t total_;
  uint64_t done_ = 0;
};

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
  uint64_t total = 0;
  const auto declare = [&](std::span<const TensorSource> group, v1::TensorKind kind) {
    for (const TensorSource& tensor : group) {
      declarations.Add(&v1::SaveRequest::mutable_tensors, Declare(tensor, kind));
      sources.push_back(&tensor);
      for (const SliceSource& slice : tensor.slices) total += slice.byte_size;
    }
  };
  declare(tensors, v1::KIND_ARRAY);
  declare(files, v1::KIND_FILE);

  Request request = std::move(declarations).Build();
  request.AddPayload([&](ByteSink& sink) {
    MeteredSink metered(sink, options.progress, total);
    for (const TensorSource* tensor : sources) WS_RETURN_IF_ERROR(metered.Write(*tensor));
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
                                               const std::string& name, SaveOptions options) const {
  WS_ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpoint(path));
  for (const auto& [key, text] : checkpoint.metadata) {
    v1::Value value;
    value.set_text(text);
    options.metadata.emplace(key, std::move(value));
  }
  return Save(name, checkpoint.tensors, options);
}

}  // namespace warmstore
