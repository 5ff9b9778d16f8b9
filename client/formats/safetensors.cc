#include "client/formats/safetensors.h"

#include <re2/re2.h>

#include <algorithm>
#include <optional>

#include "client/formats/safetensors_file.h"
#include "client/formats/safetensors_index.h"
#include "client/formats/safetensors_layout.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

bool HasSafetensorsName(const fs::path& file) { return file.native().ends_with(".safetensors"); }

// Diffusers puts a variant in the name, as in "model.safetensors.index.fp16.json".
bool HasIndexName(const fs::path& file) {
  const std::string name = file.filename();
  return name.ends_with(".json") && name.find(".safetensors.index.") != std::string::npos;
}

// For a name such as "model-00002-of-00003.safetensors", what the whole set's names share.
std::optional<std::string> NumberedSetOf(const fs::path& file) {
  static const RE2 kShardName(R"((.*)[-_](\d+)-of-(\d+)((?:\..*)?\.safetensors))", RE2::Latin1);
  static const RE2 kOne("0*1");
  std::string stem;
  std::string number;
  std::string total;
  std::string ending;
  if (!RE2::FullMatch(file.filename().native(), kShardName, &stem, &number, &total, &ending) ||
      (RE2::FullMatch(number, kOne) && RE2::FullMatch(total, kOne))) {
    return std::nullopt;
  }
  return fmt::format("{}/{}/{}", stem, total, ending);
}

struct Listing {
  fs::path index;
  size_t num_shards;
};

// The index that lists each shard, by the shard's name.
std::map<fs::path, Listing> ListingsByShard(const std::vector<fs::path>& files) {
  std::map<fs::path, Listing> listings;
  for (const fs::path& file : files) {
    if (!HasIndexName(file)) continue;
    // A damaged index is reported if it is the one to be opened.
    const absl::StatusOr<ShardContents> shards = ReadSafetensorsIndex(file);
    if (!shards.ok()) continue;
    for (const auto& [shard, names] : *shards) listings[shard] = {file, shards->size()};
  }
  return listings;
}

// The index that lists `file` among other shards, if there is one.
std::optional<fs::path> IndexOfSet(const fs::path& file, const std::vector<fs::path>& beside) {
  const std::map<fs::path, Listing> listings = ListingsByShard(beside);
  const auto listing = listings.find(file.filename());
  if (listing == listings.end() || listing->second.num_shards == 1) return std::nullopt;
  return listing->second.index;
}

absl::StatusOr<Candidates> FindInFolder(const fs::path& folder) {
  WS_ASSIGN_OR_RETURN(const std::vector<fs::path> files, ListFiles(folder));
  const fs::path usual_file = folder / kUsualSafetensorsFile;
  const fs::path usual_index = folder / kUsualSafetensorsIndex;
  const auto has = [&](const fs::path& file) { return std::ranges::binary_search(files, file); };
  if (has(usual_file))
    return Candidates::Exactly(IndexOfSet(usual_file, files).value_or(usual_file));
  if (has(usual_index)) return Candidates::Exactly(usual_index);

  const std::map<fs::path, Listing> listings = ListingsByShard(files);
  Candidates found;
  std::set<std::string> sets;
  for (const fs::path& file : files) {
    if (HasIndexName(file)) found.files.push_back(file);
    if (!HasSafetensorsName(file) || listings.contains(file.filename())) continue;
    // One shard stands for a set that has no index, so that opening it explains what is wrong.
    const std::optional<std::string> set = NumberedSetOf(file);
    if (!set || sets.insert(*set).second) found.files.push_back(file);
  }
  return found;
}

absl::Status RefuseShard(const fs::path& file) {
  // A file can be readable in a folder that cannot be listed.
  const auto beside = ListFiles(file.parent_path()).value_or(std::vector<fs::path>());
  if (const std::optional<fs::path> index = IndexOfSet(file, beside)) {
    return FailedPrecondition("{} is only one shard of a checkpoint. Give the path of {} instead",
                              Quoted(file.native()), Quoted(index->native()));
  }
  if (!NumberedSetOf(file)) return absl::OkStatus();
  return FailedPrecondition(
      "{} is only one shard of a checkpoint, and no valid .safetensors.index.json beside it lists "
      "the "
      "set. Fetch the index and all shards, or rename this file to import it alone",
      Quoted(file.native()));
}

}  // namespace

absl::StatusOr<Candidates> FindSafetensors(const fs::path& path) {
  if (IsFolder(path)) return FindInFolder(path);
  if (IsFile(path) &&
      (HasSafetensorsName(path) || HasIndexName(path) || StartsLikeSafetensors(path))) {
    return Candidates::Exactly(path);
  }
  return Candidates();
}

absl::StatusOr<Checkpoint> OpenSafetensors(const fs::path& path) {
  if (HasIndexName(path)) return OpenSafetensorsShards(path);
  WS_RETURN_IF_ERROR(RefuseShard(path));
  return OpenSafetensorsFile(path);
}

}  // namespace warmstore
