#include "client/formats/foreign_checkpoint.h"

#include <algorithm>

#include "client/formats/candidates.h"
#include "client/formats/tf_table.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

struct ForeignFormat {
  std::string_view what;
  std::string_view remedy;
};

constexpr std::string_view kThroughPython =
    "The Python package imports it, with client.import_checkpoint(path, name)";

constexpr ForeignFormat kPyTorch = {"a PyTorch checkpoint", kThroughPython};
constexpr ForeignFormat kPyTorchDistributed = {"a PyTorch distributed checkpoint (DCP)",
                                               kThroughPython};
constexpr ForeignFormat kKerasWeights = {"Keras weights in HDF5", kThroughPython};
constexpr ForeignFormat kKeras = {
    "a Keras model", "Write it with model.save_weights, and import that through Python"};
constexpr ForeignFormat kTfV1 = {
    "a TensorFlow V1 checkpoint",
    "Restore it with tf.compat.v1.train.Saver and save it again, which writes V2"};

struct Sign {
  std::string_view text;
  const ForeignFormat* format;
};

constexpr Sign kSuffixes[] = {
    {".pt", &kPyTorch},
    {".pth", &kPyTorch},
    {".bin", &kPyTorch},
    {".bin.index.json", &kPyTorch},
    {".distcp", &kPyTorchDistributed},
    {"/.metadata", &kPyTorchDistributed},
    {".h5", &kKerasWeights},
    {".hdf5", &kKerasWeights},
    {".keras", &kKeras},
};

// For names that several libraries use, such as "model.ckpt".
constexpr Sign kFirstBytes[] = {
    {"\x89HDF", &kKerasWeights},
    {"\x80\x02\x8a\x0a", &kPyTorch},  // The pickle that torch.save wrote before version 1.6.
};

absl::StatusOr<std::string> ReadStart(const InputFile& file) {
  std::string start(std::min<uint64_t>(file.size(), 512), '\0');
  WS_RETURN_IF_ERROR(file.ReadAt(0, AsMutableBytes(start)));
  return start;
}

const ForeignFormat* Recognise(const fs::path& path, const InputFile& file) {
  const std::string name = "/" + path.filename().native();
  for (const Sign& suffix : kSuffixes) {
    if (name.ends_with(suffix.text)) return suffix.format;
  }
  const std::string start = ReadStart(file).value_or("");
  for (const Sign& first_bytes : kFirstBytes) {
    if (start.starts_with(first_bytes.text)) return first_bytes.format;
  }
  if (start.starts_with("PK") && start.find("/data.pkl") != std::string::npos) return &kPyTorch;
  return IsTfV1Table(file) ? &kTfV1 : nullptr;
}

// A V1 checkpoint in shards is named by a prefix, or by a pattern with "?????".
bool IsV1ShardOf(const fs::path& file, const fs::path& prefix) {
  const std::string name = prefix.filename();
  const std::string stem = name.substr(0, name.rfind("-?"));
  return file.filename().native().starts_with(stem + "-00000-of-");
}

std::vector<fs::path> FilesMeantBy(const fs::path& path) {
  if (IsFile(path)) return {path};
  if (IsFolder(path)) return ListFiles(path).value_or(std::vector<fs::path>());
  std::vector<fs::path> files = ListFiles(path.parent_path()).value_or(std::vector<fs::path>());
  std::erase_if(files, [&](const fs::path& file) { return !IsV1ShardOf(file, path); });
  return files;
}

}  // namespace

absl::Status RefuseForeignCheckpoint(const fs::path& path) {
  for (const fs::path& name : FilesMeantBy(path)) {
    if (!IsFile(name)) continue;
    const absl::StatusOr<std::shared_ptr<InputFile>> file = InputFile::Open(name);
    if (!file.ok()) continue;
    const ForeignFormat* format = Recognise(name, **file);
    if (format != nullptr || name == path) WS_RETURN_IF_ERROR(RefuseLfsPointer(**file));
    if (format != nullptr) {
      return Unimplemented("{} is {}, which cannot be imported directly. {}", Quoted(name.native()),
                           format->what, format->remedy);
    }
  }
  return absl::OkStatus();
}

absl::Status RefuseLfsPointer(const InputFile& file) {
  constexpr uint64_t kLargestPointer = 1024;
  if (file.size() > kLargestPointer) return absl::OkStatus();
  WS_ASSIGN_OR_RETURN(const std::string start, ReadStart(file));
  if (!start.starts_with("version https://git-lfs.github.com/spec/")) return absl::OkStatus();
  return FailedPrecondition("{} is a Git LFS pointer, not the file itself. Run `git lfs pull`",
                            Quoted(file.path().native()));
}

}  // namespace warmstore
