#include "client/formats/checkpoint.h"

#include <unistd.h>

#include "client/formats/candidates.h"
#include "client/formats/foreign_checkpoint.h"
#include "client/formats/safetensors.h"
#include "client/formats/tf_checkpoint.h"
#include "client/formats/tf_paths.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

struct Format {
  absl::StatusOr<Checkpoint> Open(const fs::path& candidate) const {
    WS_ASSIGN_OR_RETURN(Checkpoint checkpoint, open(candidate));
    checkpoint.format = name;
    return checkpoint;
  }

  CheckpointFormat name;
  absl::StatusOr<Candidates> (*find)(const fs::path& path);
  absl::StatusOr<Checkpoint> (*open)(const fs::path& candidate);
};

// The first with an exact candidate wins.
constexpr Format kFormats[] = {
    {CheckpointFormat::kSafetensors, FindSafetensors, OpenSafetensors},
    {CheckpointFormat::kTensorFlow, FindTfCheckpoints, OpenTfCheckpoint},
};

absl::Status ExplainNoCheckpoint(const fs::path& path) {
  WS_RETURN_IF_ERROR(RefuseForeignCheckpoint(path));
  if (access(path.c_str(), R_OK) != 0) return SystemError("open the checkpoint", path.native());
  if (IsFolder(path)) {
    return NotFound(
        "{} holds no checkpoint: expected a .safetensors file, a TensorFlow .index file or a "
        "SavedModel's variables folder",
        Quoted(path.native()));
  }
  if (!IsFile(path)) {
    return InvalidArgument("{} is a pipe or a device; save the checkpoint to a file first",
                           Quoted(path.native()));
  }
  return InvalidArgument("{} is neither safetensors nor part of a TensorFlow V2 checkpoint",
                         Quoted(path.native()));
}

}  // namespace

absl::StatusOr<Checkpoint> OpenCheckpoint(const fs::path& path) {
  std::vector<fs::path> files;
  const Format* found = nullptr;
  for (const Format& format : kFormats) {
    WS_ASSIGN_OR_RETURN(const Candidates candidates, format.find(path));
    if (candidates.exact) return format.Open(candidates.files.front());
    if (!candidates.files.empty()) found = &format;
    files.insert(files.end(), candidates.files.begin(), candidates.files.end());
  }
  if (found == nullptr) return ExplainNoCheckpoint(path);
  if (files.size() > 1) {
    return InvalidArgument("{} holds several checkpoints: {}. Give the path of one",
                           Quoted(path.native()), QuotedNames(files));
  }
  return found->Open(files.front());
}

}  // namespace warmstore
