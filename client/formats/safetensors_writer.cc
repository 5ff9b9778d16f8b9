#include "client/formats/safetensors_writer.h"

#include <re2/re2.h>
#include <simdjson.h>

#include <algorithm>
#include <numeric>

#include "client/formats/export_steps.h"
#include "client/formats/safetensors_layout.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

using Shard = std::vector<const TensorSource*>;

uint64_t SizeOf(const TensorSource& tensor) { return tensor.slices[0].byte_size; }

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

// Empty for a dtype that the format lacks.
std::string_view SafetensorsNameOf(DType dtype) {
  for (const auto& [name, known] : kSafetensorsDTypes) {
    if (known == dtype) return name;
  }
  return {};
}

absl::Status CheckWritable(std::span<const TensorSource> tensors, const ExportOptions& options) {
  for (const TensorSource& tensor : tensors) {
    if (SafetensorsNameOf(tensor.dtype).empty()) {
      return InvalidArgument(
          "tensor {} is {}, which safetensors cannot hold. Leave it out, or write a TensorFlow "
          "checkpoint",
          Quoted(tensor.name), NameOf(tensor.dtype));
    }
    if (tensor.name == kSafetensorsMetadataKey || !IsUtf8(tensor.name)) {
      return InvalidArgument("safetensors cannot hold a tensor named {}", Quoted(tensor.name));
    }
  }
  for (const auto& [key, value] : options.metadata) {
    if (!IsUtf8(key) || !IsUtf8(value)) {
      return InvalidArgument("metadata {} is not UTF-8, which safetensors needs", Quoted(key));
    }
  }
  return CheckWholeTensors(tensors);
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (const char byte : text) {
    if (static_cast<uint8_t>(byte) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
      continue;
    }
    if (byte == '"' || byte == '\\') json += '\\';
    json += byte;
  }
  return json + '"';
}

// Everything that precedes the data.
absl::StatusOr<std::string> EncodeHeader(const Shard& shard, const ExportOptions& options) {
  std::string json = fmt::format(R"({{"{}":{{"format":"pt")", kSafetensorsMetadataKey);
  for (const auto& [key, value] : options.metadata) {
    if (key != "format") json += fmt::format(",{}:{}", JsonString(key), JsonString(value));
  }
  json += '}';
  uint64_t offset = 0;
  for (const TensorSource* tensor : shard) {
    json += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                        JsonString(tensor->name), SafetensorsNameOf(tensor->dtype),
                        ToString(tensor->shape), offset, offset + SizeOf(*tensor));
    offset += SizeOf(*tensor);
  }
  json += '}';
  constexpr size_t kWidestElement = 8;
  while (json.size() % kWidestElement != 0) json += ' ';
  if (json.size() > kMaxSafetensorsHeaderBytes) {
    return InvalidArgument("names and metadata take {} bytes, and safetensors allows {} a file",
                           json.size(), kMaxSafetensorsHeaderBytes);
  }
  std::string length;
  AppendLittleEndian<uint64_t>(json.size(), length);
  return length + json;
}

absl::StatusOr<PlannedFile> PlanShard(std::string name, const Shard& shard,
                                      const ExportOptions& options) {
  WS_ASSIGN_OR_RETURN(std::string header, EncodeHeader(shard, options));
  auto write = [header = std::move(header), shard](ByteSink& sink) {
    WS_RETURN_IF_ERROR(sink.Append(AsBytes(header)));
    for (const TensorSource* tensor : shard) WS_RETURN_IF_ERROR(CopyWholeTensor(*tensor, sink));
    return absl::OkStatus();
  };
  return PlannedFile{std::move(name), std::move(write)};
}

// Gives at least one shard.
std::vector<Shard> CutIntoShards(std::span<const TensorSource> tensors, uint64_t max_bytes) {
  std::vector<Shard> shards(1);
  uint64_t used = 0;
  for (const size_t position : SafetensorsWriteOrder(tensors)) {
    const uint64_t size = SizeOf(tensors[position]);
    if (used > 0 && size > 0 && used + size > max_bytes) {
      shards.emplace_back();
      used = 0;
    }
    shards.back().push_back(&tensors[position]);
    used += size;
  }
  return shards;
}

std::string ShardName(size_t position, size_t count) {
  if (count == 1) return std::string(kUsualSafetensorsFile);
  return fmt::format("model-{:05}-of-{:05}.safetensors", position + 1, count);
}

bool IsFolderWeightsName(const std::string& name) {
  static const RE2 kShardName(R"(model-\d+-of-\d+\.safetensors)", RE2::Latin1);
  return name == kUsualSafetensorsFile || name == kUsualSafetensorsIndex ||
         RE2::FullMatch(name, kShardName);
}

std::string EncodeIndex(const std::vector<Shard>& shards) {
  uint64_t total_size = 0;
  std::string weight_map;
  for (size_t i = 0; i < shards.size(); ++i) {
    for (const TensorSource* tensor : shards[i]) {
      total_size += SizeOf(*tensor);
      weight_map += fmt::format("{}\n    {}: \"{}\"", weight_map.empty() ? "" : ",",
                                JsonString(tensor->name), ShardName(i, shards.size()));
    }
  }
  return fmt::format(
      "{{\n  \"metadata\": {{\n    \"total_size\": {}\n  }},\n  \"weight_map\": {{{}\n  }}\n}}\n",
      total_size, weight_map);
}

}  // namespace

absl::Status WriteSafetensorsFile(const fs::path& path, std::span<const TensorSource> tensors,
                                  const ExportOptions& options) {
  WS_RETURN_IF_ERROR(CheckWritable(tensors, options));
  WS_ASSIGN_OR_RETURN(std::string name, FileNameOf(path));
  FilePlan plan{.folder = path.parent_path()};
  WS_ASSIGN_OR_RETURN(plan.files.emplace_back(),
                      PlanShard(std::move(name), CutIntoShards(tensors, UINT64_MAX)[0], options));
  return WriteExport(std::move(plan), options);
}

absl::Status WriteSafetensorsFolder(const fs::path& folder, std::span<const TensorSource> tensors,
                                    const ExportOptions& options) {
  if (folder.empty()) return InvalidArgument("the folder's path is empty");
  if (options.max_shard_bytes <= 0) {
    return InvalidArgument("max_shard_bytes is {}, but must be positive", options.max_shard_bytes);
  }
  WS_RETURN_IF_ERROR(CheckWritable(tensors, options));
  const std::vector<Shard> shards = CutIntoShards(tensors, options.max_shard_bytes);
  FilePlan plan{.folder = folder, .supersedes = IsFolderWeightsName};
  for (size_t i = 0; i < shards.size(); ++i) {
    WS_ASSIGN_OR_RETURN(plan.files.emplace_back(),
                        PlanShard(ShardName(i, shards.size()), shards[i], options));
  }
  std::string index;
  if (shards.size() > 1) {
    index = EncodeIndex(shards);
    plan.files.push_back(PlannedFile::Holding(std::string(kUsualSafetensorsIndex), index));
  }
  return WriteExport(std::move(plan), options);
}

std::vector<size_t> SafetensorsWriteOrder(std::span<const TensorSource> tensors) {
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t position) { return TraitsOf(tensors[position].dtype).bits; });
  return order;
}

}  // namespace warmstore
