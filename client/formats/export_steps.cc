#include "client/formats/export_steps.h"

#include <unordered_set>

#include "client/formats/vocabularies/tokenizer_folder.h"

namespace warmstore {
namespace {

absl::Status CheckWholeTensor(const TensorSource& tensor) {
  WS_RETURN_IF_ERROR(CheckShape(tensor.shape));
  if (tensor.slices.size() != 1 || tensor.slices[0].box != Box::Whole(tensor.shape)) {
    return InvalidArgument("it must be given whole, as one slice");
  }
  const int64_t count = NumElements(tensor.shape);
  const uint64_t size = tensor.slices[0].byte_size;
  if (IsFixedWidth(tensor.dtype)) {
    WS_ASSIGN_OR_RETURN(const uint64_t expected, ByteSize(tensor.dtype, count));
    if (size == expected) return absl::OkStatus();
  } else if (size >= count * sizeof(uint64_t)) {
    return absl::OkStatus();
  }
  return InvalidArgument("{} of shape {} cannot take {} bytes", NameOf(tensor.dtype),
                         ToString(tensor.shape), size);
}

// Passes on no more than a given number of bytes.
class BoundedSink final : public ByteSink {
 public:
  BoundedSink(ByteSink& sink, uint64_t size) : sink_(sink), remaining_(size) {}

  uint64_t remaining() const { return remaining_; }

  absl::StatusOr<MutableBytes> Extend(size_t size) override {
    if (size > remaining_) return DataLoss("it has more bytes than it declared");
    remaining_ -= size;
    return sink_.Extend(size);
  }

 private:
  ByteSink& sink_;
  uint64_t remaining_;
};

}  // namespace

absl::Status CheckWholeTensors(std::span<const TensorSource> tensors) {
  std::unordered_set<std::string_view> names;
  for (const TensorSource& tensor : tensors) {
    if (!names.insert(tensor.name).second) {
      return InvalidArgument("two tensors are named {}", Quoted(tensor.name));
    }
    const absl::Status status = CheckWholeTensor(tensor);
    if (!status.ok()) return Annotate(status, "tensor " + Quoted(tensor.name));
  }
  return absl::OkStatus();
}

absl::Status CopyWholeTensor(const TensorSource& tensor, ByteSink& sink) {
  const SliceSource& slice = tensor.slices[0];
  BoundedSink bounded(sink, slice.byte_size);
  absl::Status status = slice.write(bounded);
  if (status.ok() && bounded.remaining() != 0) {
    status = DataLoss("it ended after {} of {} bytes", slice.byte_size - bounded.remaining(),
                      slice.byte_size);
  }
  return status.ok() ? status : Annotate(status, "tensor " + Quoted(tensor.name));
}

absl::Status WriteExport(FilePlan weights, const ExportOptions& options) {
  std::vector<PlannedFile> beside;
  for (const auto& [name, contents] : options.files) {
    if (weights.supersedes && weights.supersedes(name)) {
      return InvalidArgument("the file {} would be mistaken for part of the weights", Quoted(name));
    }
    beside.push_back(PlannedFile::Holding(name, contents));
  }
  // Another model's tokenizer would be loaded with these weights.
  if (options.files.contains("config.json")) {
    weights.supersedes = [of_weights = weights.supersedes](const std::string& name) {
      return IsTokenizerFileName(name) || name == "generation_config.json" ||
             (of_weights && of_weights(name));
    };
  }
  // First, so that whoever finds the weights finds these too.
  weights.files.insert(weights.files.begin(), beside.begin(), beside.end());
  weights.overwrite = options.overwrite;
  return WriteStagedFiles(weights);
}

}  // namespace warmstore
