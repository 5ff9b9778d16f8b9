#include "server/dataset/snapshot.h"

#include <algorithm>

#include "storage/stored_vocabulary.h"

namespace warmstore {
namespace {

using pipeline::Dependency;

constexpr std::string_view kMagic = "WSITERAT";
constexpr uint32_t kStateVersion = 1;
constexpr size_t kPrefixBytes = kMagic.size() + 2 * sizeof(uint32_t);
constexpr size_t kMaxRuns = 256;

size_t RunLength(size_t count) { return count <= kMaxRuns ? 1 : (count - 1) / kMaxRuns + 1; }

stored::Digests SumUp(std::span<const Dependency> items, size_t run_length) {
  stored::Digests digests;
  digests.set_count(items.size());
  for (size_t begin = 0; begin < items.size(); begin += run_length) {
    uint64_t digest = 0;
    for (size_t i = begin; i < std::min(items.size(), begin + run_length); ++i)
      digest = pipeline::Digest(digest, items[i].digest);
    digests.add_runs(static_cast<uint32_t>(digest));
  }
  return digests;
}

std::vector<Dependency> StagesOf(const pipeline::Pipeline& pipeline) {
  std::vector<Dependency> stages;
  for (const pipeline::Stage& stage : pipeline.stages())
    stages.push_back({stage.name, stage.digest});
  return stages;
}

std::optional<std::string> FindDifference(std::span<const Dependency> items,
                                          const stored::Digests& noted, const char* what) {
  const size_t run_length = RunLength(noted.count());
  const stored::Digests now = SumUp(items, run_length);
  const auto [differing, other] = std::ranges::mismatch(now.runs(), noted.runs());
  const std::string counts =
      fmt::format("it has {} {} in place of {}", items.size(), what, noted.count());
  if (differing == now.runs().end())
    return items.size() == noted.count() ? std::nullopt : std::optional(counts);
  const size_t first = (differing - now.runs().begin()) * run_length;
  const std::string& last = items[std::min(first + run_length, items.size()) - 1].name;
  const std::string name =
      run_length == 1 ? last : fmt::format("one from {} to {}", items[first].name, last);
  return items.size() == noted.count()
             ? name + " differs"
             : fmt::format("{}, and {} is the first that differs", counts, name);
}

size_t FurthestBehind(const std::vector<IteratorPosition>& positions) {
  return std::ranges::min_element(positions, {}, &IteratorPosition::steps) - positions.begin();
}

absl::StatusOr<SavedStates> Checked(std::string_view snapshot,
                                    std::vector<IteratorPosition> positions) {
  WS_RETURN_IF_ERROR(CheckSnapshot(snapshot, positions[FurthestBehind(positions)]));
  for (const IteratorPosition& position : positions) {
    if (position.deal_id == positions[0].deal_id) continue;
    return InvalidArgument("the states of ranks {} and {} are not of one iterator",
                           positions[0].rank, position.rank);
  }
  WS_ASSIGN_OR_RETURN(Snapshot parsed, Snapshot::Parse(snapshot));
  return SavedStates{std::move(parsed), std::move(positions)};
}

}  // namespace

absl::StatusOr<Snapshot> Snapshot::Parse(std::string_view encoding) {
  if (!encoding.starts_with(kMagic) || encoding.size() < kPrefixBytes)
    return DataLoss("this is not an iterator's state");
  if (const auto version = LoadUnaligned<uint32_t>(&encoding[kMagic.size()]);
      version > kStateVersion) {
    return FailedPrecondition(
        "the iterator's state is in format {}, which is newer than this server", version);
  }
  const size_t size = LoadUnaligned<uint32_t>(&encoding[kPrefixBytes - sizeof(uint32_t)]);
  encoding.remove_prefix(kPrefixBytes);
  Snapshot snapshot;
  if (size > encoding.size() ||
      !snapshot.head.ParseFromArray(encoding.data(), static_cast<int>(size))) {
    return DataLoss("the iterator's state is malformed");
  }
  snapshot.pipeline_state = encoding.substr(size);
  return snapshot;
}

std::string EncodeHead(const stored::SnapshotHead& head) {
  std::string encoding(kMagic);
  AppendLittleEndian(kStateVersion, encoding);
  AppendLittleEndian(static_cast<uint32_t>(head.ByteSizeLong()), encoding);
  head.AppendToString(&encoding);
  return encoding;
}

absl::StatusOr<SavedStates> SavedStates::Parse(std::string_view states,
                                               std::span<const uint64_t> sizes) {
  std::vector<std::string_view> snapshots;
  std::vector<IteratorPosition> positions;
  for (const uint64_t size : sizes) {
    if (size > states.size()) return InvalidArgument("state_sizes add up to more than was sent");
    WS_ASSIGN_OR_RETURN(positions.emplace_back(), PositionAtEnd(states.substr(0, size)));
    snapshots.push_back(SnapshotOf(states.substr(0, size)));
    states.remove_prefix(size);
  }
  return Checked(snapshots[FurthestBehind(positions)], positions);
}

absl::StatusOr<SavedStates> SavedStates::Read(VersionReader& version, const std::string& name) {
  WS_ASSIGN_OR_RETURN(const std::vector<stored::TensorRecord> tensors, version.ListTensors());
  std::vector<IteratorPosition> positions;
  std::string other;
  for (const stored::TensorRecord& tensor : tensors) {
    const v1::TensorInfo& info = tensor.info();
    if (info.kind() != v1::KIND_ITERATOR) continue;
    other = "; it has " + Quoted(info.name().substr(0, info.name().find('/')));
    if (!info.name().starts_with(PositionPrefix(name))) continue;
    WS_ASSIGN_OR_RETURN(const std::string position, ReadBlob(version, info.name(), info.kind()));
    WS_ASSIGN_OR_RETURN(positions.emplace_back(), PositionAtEnd(position));
  }
  if (positions.empty())
    return NotFound("{} has no iterator {}{}", version.ref(), Quoted(name), other);
  WS_ASSIGN_OR_RETURN(const std::string snapshot,
                      ReadBlob(version, SnapshotName(name, positions[FurthestBehind(positions)]),
                               v1::KIND_ITERATOR));
  return Checked(snapshot, positions);
}

void Identify(const pipeline::Pipeline& pipeline, stored::Deal& deal) {
  *deal.mutable_stages() = SumUp(StagesOf(pipeline), RunLength(pipeline.stages().size()));
  *deal.mutable_sources() = SumUp(pipeline.sources(), RunLength(pipeline.sources().size()));
}

std::optional<std::string> FindOtherStage(const pipeline::Pipeline& pipeline,
                                          const stored::Deal& deal) {
  return FindDifference(StagesOf(pipeline), deal.stages(), "stages");
}

std::optional<std::string> FindOtherSource(const pipeline::Pipeline& pipeline,
                                           const stored::Deal& deal) {
  return FindDifference(pipeline.sources(), deal.sources(), "files or other sources");
}

}  // namespace warmstore
