#include "client/formats/tf_paths.h"

#include <re2/re2.h>

#include "absl/strings/escaping.h"
#include "client/formats/foreign_checkpoint.h"
#include "client/formats/input_file.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kIndexSuffix = ".index";

absl::StatusOr<std::vector<fs::path>> ListIndexes(const fs::path& folder) {
  WS_ASSIGN_OR_RETURN(std::vector<fs::path> files, ListFiles(folder));
  std::erase_if(files, [](const fs::path& file) { return !file.native().ends_with(kIndexSuffix); });
  return files;
}

// The latest prefix in a `checkpoint` file, which is a CheckpointState in protobuf's text format.
absl::StatusOr<std::string> ReadLatestPrefix(const fs::path& state) {
  WS_ASSIGN_OR_RETURN(const std::shared_ptr<InputFile> file, InputFile::Open(state));
  WS_RETURN_IF_ERROR(RefuseLfsPointer(*file));
  std::string text(std::min<uint64_t>(file->size(), 1 << 20), '\0');
  WS_RETURN_IF_ERROR(file->ReadAt(0, AsMutableBytes(text)));

  static const RE2 kLine(R"((?m)^(?:\xEF\xBB\xBF)?\s*model_checkpoint_path\s*:\s*)"
                         R"(("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'))",
                         RE2::Latin1);
  std::string literal;
  if (!RE2::PartialMatch(text, kLine, &literal)) {
    WS_RETURN_IF_ERROR(RefuseForeignCheckpoint(state));
    return DataLoss("{} has no model_checkpoint_path. Give the path of an .index file instead",
                    Quoted(state.native()));
  }
  literal = literal.substr(1, literal.size() - 2);
  // A Windows path that was typed in has backslashes that are not escapes.
  std::string prefix;
  return absl::CUnescape(literal, &prefix) ? prefix : literal;
}

// Where a prefix that `folder`'s `checkpoint` file names may be now, likeliest first.
std::vector<fs::path> PlacesOf(const std::string& prefix, const fs::path& folder) {
  // A copied folder still names the original, but the user means the copy.
  std::vector<fs::path> places;
  for (size_t start = 0; start < prefix.size(); ++start) {
    const bool starts_name = start == 0 || prefix[start - 1] == '/' || prefix[start - 1] == '\\';
    if (starts_name && prefix[start] != '/') places.push_back(folder / prefix.substr(start));
  }
  if (prefix.starts_with('/')) places.emplace_back(prefix);
  return places;
}

absl::StatusOr<Candidates> FollowState(const fs::path& state) {
  WS_ASSIGN_OR_RETURN(const std::string prefix, ReadLatestPrefix(state));
  const std::vector<fs::path> places = PlacesOf(prefix, state.parent_path());
  for (const fs::path& place : places) {
    if (IsFile(TfIndexPath(place))) return Candidates::Exactly(TfIndexPath(place));
  }
  for (const fs::path& place : places) WS_RETURN_IF_ERROR(RefuseForeignCheckpoint(place));
  // Any other checkpoint here may be from an earlier step, so the user must choose it.
  WS_ASSIGN_OR_RETURN(const std::vector<fs::path> others, ListIndexes(state.parent_path()));
  return NotFound("{} names the checkpoint {}, whose .index file is missing{}",
                  Quoted(state.native()), Quoted(prefix),
                  others.empty() ? "" : ". Give the path of one of " + QuotedNames(others));
}

absl::StatusOr<Candidates> FindInFolder(const fs::path& folder) {
  if (IsFile(folder / kTfStateName)) return FollowState(folder / kTfStateName);
  const fs::path saved_model = TfIndexPath(folder / "variables" / "variables");
  if (IsFile(saved_model)) return Candidates::Exactly(saved_model);
  WS_ASSIGN_OR_RETURN(std::vector<fs::path> indexes, ListIndexes(folder));
  return Candidates{std::move(indexes)};
}

}  // namespace

absl::StatusOr<Candidates> FindTfCheckpoints(const fs::path& path) {
  if (IsFile(TfIndexPath(path))) return Candidates::Exactly(TfIndexPath(path));
  if (IsFolder(path)) return FindInFolder(path);
  if (!IsFile(path)) return Candidates();
  if (path.native().ends_with(kIndexSuffix)) return Candidates::Exactly(path);
  if (path.filename() == kTfStateName) return FollowState(path);
  if (path.filename() == "saved_model.pb") return FindInFolder(path.parent_path());

  const std::optional<std::string> prefix = TfPrefixOfData(path);
  return prefix ? Candidates::Exactly(TfIndexPath(*prefix)) : Candidates();
}

fs::path TfIndexPath(fs::path prefix) { return prefix += kIndexSuffix; }

fs::path TfDataPath(const fs::path& index, uint64_t shard, uint64_t num_shards) {
  std::string_view prefix = index.native();
  prefix.remove_suffix(kIndexSuffix.size());
  return fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, num_shards);
}

std::optional<std::string> TfPrefixOfData(const fs::path& path) {
  static const RE2 kDataPath(R"((?s)(.*)\.data-\d+-of-\d+)", RE2::Latin1);
  std::string prefix;
  if (!RE2::FullMatch(path.native(), kDataPath, &prefix)) return std::nullopt;
  return prefix;
}

}  // namespace warmstore
