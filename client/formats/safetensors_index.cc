#include "client/formats/safetensors_index.h"

#include <simdjson.h>

#include <algorithm>
#include <unordered_set>

#include "client/formats/lazy_file.h"
#include "client/formats/lines.h"
#include "client/formats/safetensors_file.h"

namespace warmstore {
namespace {

namespace dom = simdjson::dom;
namespace fs = std::filesystem;

// Links are not resolved: in Hugging Face's cache, every shard is a link out of its folder.
bool StaysInFolder(const fs::path& shard) {
  return !shard.empty() && shard.is_relative() && shard.native().find('\0') == std::string::npos &&
         std::find(shard.begin(), shard.end(), "..") == shard.end();
}

absl::Status ParseIndex(const InputFile& file, ShardContents& shards) {
  constexpr uint64_t kMaxIndexBytes = uint64_t{1} << 30;
  if (file.size() > kMaxIndexBytes) return DataLoss("it is too large to be an index");
  WS_ASSIGN_OR_RETURN(const Buffer contents, file.ReadToEnd());
  const std::string_view json = WithoutByteOrderMark(AsText(AsBytes(contents)));

  dom::parser parser;
  dom::object weight_map;
  if (const simdjson::error_code error =
          parser.parse(json.data(), json.size())["weight_map"].get(weight_map)) {
    return DataLoss("it is not JSON with a \"weight_map\" object ({})",
                    simdjson::error_message(error));
  }
  std::unordered_set<std::string_view> names;
  for (const dom::key_value_pair field : weight_map) {
    if (!names.insert(field.key).second) return DataLoss("{} is listed twice", Quoted(field.key));
    std::string_view shard;
    if (field.value.get(shard) != simdjson::SUCCESS) {
      return DataLoss("the shard of tensor {} is not a string", Quoted(field.key));
    }
    if (!StaysInFolder(shard)) {
      return InvalidArgument("the shard of tensor {} is {}, which is not in the index's folder",
                             Quoted(field.key), Quoted(shard));
    }
    shards[fs::path(shard).lexically_normal()].emplace(field.key);
  }
  if (shards.empty()) return DataLoss("its \"weight_map\" lists no tensor");
  return absl::OkStatus();
}

absl::Status AddShard(const fs::path& path, std::set<std::string>& expected, Checkpoint& whole) {
  constexpr std::string_view kRemedy = "Are the index and the shard from the same save?";
  WS_ASSIGN_OR_RETURN(Checkpoint shard, OpenSafetensorsFile(path));
  for (TensorSource& tensor : shard.tensors) {
    if (expected.erase(tensor.name) == 0) {
      return DataLoss("{} holds tensor {}, which the index does not put there. {}",
                      Quoted(path.native()), Quoted(tensor.name), kRemedy);
    }
    whole.tensors.push_back(std::move(tensor));
  }
  if (!expected.empty()) {
    return DataLoss("{} lacks tensor {}, which the index puts there. {}", Quoted(path.native()),
                    Quoted(*expected.begin()), kRemedy);
  }
  whole.metadata.merge(shard.metadata);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ShardContents> ReadSafetensorsIndex(const fs::path& index) {
  WS_ASSIGN_OR_RETURN(const std::shared_ptr<const LazyFile> lazy, LazyFile::Examine(index));
  ShardContents shards;
  WS_RETURN_IF_ERROR(lazy->Read([&](const InputFile& file) {
    return Annotate(ParseIndex(file, shards), Quoted(index.native()));
  }));
  return shards;
}

absl::StatusOr<Checkpoint> OpenSafetensorsShards(const fs::path& index) {
  WS_ASSIGN_OR_RETURN(ShardContents shards, ReadSafetensorsIndex(index));
  Checkpoint checkpoint;
  for (auto& [shard, names] : shards) {
    const absl::Status status = AddShard(index.parent_path() / shard, names, checkpoint);
    if (!status.ok()) return Annotate(status, "a shard of " + Quoted(index.filename().native()));
  }
  return checkpoint;
}

}  // namespace warmstore
