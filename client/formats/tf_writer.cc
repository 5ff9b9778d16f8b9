#include "client/formats/tf_writer.h"

#include "client/formats/export_steps.h"
#include "client/formats/tf_data.h"
#include "client/formats/tf_data_writer.h"
#include "client/formats/tf_index.h"
#include "client/formats/tf_paths.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefixInFolder = "model.ckpt";

absl::Status CheckWritable(std::span<const TensorSource> tensors) {
  for (const TensorSource& tensor : tensors) {
    if (!IsTfDType(tensor.dtype)) {
      return InvalidArgument(
          "tensor {} is {}, which TensorFlow lacks. Leave it out, or write safetensors",
          Quoted(tensor.name), NameOf(tensor.dtype));
    }
    // The index keeps such keys for its header and for slices.
    if (tensor.name.empty() || tensor.name.front() == '\0') {
      return InvalidArgument("TensorFlow cannot hold a tensor named {}", Quoted(tensor.name));
    }
  }
  return CheckWholeTensors(tensors);
}

absl::Status WriteData(std::span<const TensorSource> tensors, ByteSink& sink, TfIndex& index) {
  uint64_t offset = 0;
  for (const TensorSource& tensor : tensors) {
    WS_ASSIGN_OR_RETURN(const TfElements stored, WriteTfElements(tensor, offset, sink));
    index.tensors[tensor.name] = {.dtype = static_cast<int>(tensor.dtype),
                                  .shape = tensor.shape,
                                  .offset = stored.offset,
                                  .size = stored.size,
                                  .masked_crc = stored.masked_crc};
    offset += stored.size;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteTfCheckpoint(const fs::path& prefix_or_folder,
                               std::span<const TensorSource> tensors,
                               const ExportOptions& options) {
  if (prefix_or_folder.empty()) return InvalidArgument("the checkpoint's path is empty");
  WS_RETURN_IF_ERROR(CheckWritable(tensors));
  const bool is_folder =
      !prefix_or_folder.has_filename() || IsFolder(prefix_or_folder) || !options.files.empty();
  const fs::path prefix = is_folder ? prefix_or_folder / kPrefixInFolder : prefix_or_folder;
  WS_ASSIGN_OR_RETURN(const std::string stem, FileNameOf(prefix));
  const fs::path index_name = TfIndexPath(stem);

  TfIndex index{.num_shards = 1};
  const auto write_data = [&](ByteSink& sink) { return WriteData(tensors, sink, index); };
  const auto write_index = [&](ByteSink& sink) { return WriteTfIndex(index, sink); };
  FilePlan plan{
      .folder = prefix.parent_path(),
      .files = {{TfDataPath(index_name, 0, 1), write_data}, {index_name, write_index}},
      .supersedes = [&](const std::string& name) { return TfPrefixOfData(name) == stem; }};
  // The path is relative, so that the folder can be moved.
  const std::string state = fmt::format(
      "model_checkpoint_path: \"{0}\"\nall_model_checkpoint_paths: \"{0}\"\n", kPrefixInFolder);
  if (is_folder) plan.files.push_back(PlannedFile::Holding(std::string(kTfStateName), state));
  return WriteExport(std::move(plan), options);
}

}  // namespace warmstore
