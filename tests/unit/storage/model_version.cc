#include "tests/unit/storage/model_version.h"

#include "server/save/round.h"
#include "server/save/saving.h"
#include "storage/tensor_reader.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

v1::SaveRequest FirstMessage(const std::string& ref) {
  const Ref parsed = Ref::Parse(ref).value();
  v1::SaveRequest request;
  request.set_name(parsed.name);
  if (parsed.step) request.set_step(*parsed.step);
  return request;
}

// Adds the declaration to `request`, and returns the slices' bytes.
std::string DeclareSlices(const std::string& name, const ModelArray& array,
                          const std::vector<Box>& boxes, v1::SaveRequest& request) {
  v1::TensorDeclaration& declaration = *request.add_tensors();
  *declaration.mutable_info() = MakeTensorInfo(name, array.dtype, array.shape);
  std::string payload;
  for (const Box& box : boxes) {
    const std::string bytes = box.size == array.shape ? array.encoding : array.Select(box);
    v1::Slice& slice = *declaration.add_slices();
    *slice.mutable_box() = ToProto(box);
    slice.set_byte_size(bytes.size());
    payload += bytes;
  }
  return payload;
}

std::string Declare(const std::string& name, const ModelArray& array, Dice& dice,
                    v1::SaveRequest& request) {
  return DeclareSlices(name, array, dice.Tiling(array.shape, 5, array.grain()), request);
}

}  // namespace

Version SmallVersion(uint64_t seed, int scalars) {
  Dice dice(seed);
  Version version;
  version["table"] = ModelArray::Random(DType::kFloat32, {5, 3}, dice);
  version["words"] = ModelArray::Random(DType::kString, {2}, dice);
  for (int i = 0; i < scalars; ++i) {
    version[fmt::format("scalar{}", i)] = ModelArray::Random(DType::kInt64, {}, dice);
  }
  return version;
}

absl::Status SaveVersion(Store& store, const std::string& ref, const Version& version,
                         uint64_t seed, const std::string& id) {
  Dice dice(seed);
  Saving saving(store);
  v1::SaveRequest request = FirstMessage(ref);
  request.set_version_id(id);
  std::string unsent;
  for (const auto& [name, array] : version) {
    unsent += Declare(name, array, dice, request);
    const Bytes part = AsBytes(unsent).first(dice.Below(unsent.size() + 1));
    WS_RETURN_IF_ERROR(saving.Take(request, {&part, 1}));
    unsent.erase(0, part.size());
    request.Clear();
  }
  request.set_commit(true);
  const Bytes rest = AsBytes(unsent);
  WS_RETURN_IF_ERROR(saving.Take(request, {&rest, 1}));
  return std::move(saving).Commit().status();
}

absl::StatusOr<Version> ReadVersion(VersionReader& reader) {
  WS_ASSIGN_OR_RETURN(const auto records, reader.ListTensors());
  Version version;
  for (const stored::TensorRecord& record : records) {
    WS_ASSIGN_OR_RETURN(TensorReader tensor, TensorReader::Open(reader, record.info().name()));
    ModelArray& array = version[record.info().name()];
    array = {tensor.dtype(), tensor.shape(), std::string(tensor.info().byte_size(), '?')};
    MemorySink sink(AsMutableBytes(array.encoding));
    WS_RETURN_IF_ERROR(tensor.Read(Box::Whole(array.shape), sink));
  }
  return version;
}

absl::StatusOr<Version> ReadVersion(Store& store, const std::string& ref) {
  WS_ASSIGN_OR_RETURN(VersionReader reader, store.Read(ref));
  return ReadVersion(reader);
}

void Increment::UpdateRows(const Version& base, const std::string& name,
                           const std::vector<int64_t>& ids, Dice& dice) {
  const ModelArray& table = base.at(name);
  Shape shape = table.shape;
  shape[0] = std::ssize(ids);
  updates[name] = {ids, ModelArray::Random(table.dtype, shape, dice)};
}

Version Increment::AppliedTo(Version base) const {
  for (const auto& [name, array] : given) base[name] = array;
  for (const auto& [name, rows] : updates) {
    for (size_t i = 0; i < rows.ids.size(); ++i) {
      const size_t width = rows.values.encoding.size() / rows.ids.size();
      base[name].encoding.replace(rows.ids[i] * width, width, rows.values.encoding, i * width,
                                  width);
    }
  }
  return base;
}

absl::Status SaveIncrement(Store& store, const std::string& ref, const std::string& base,
                           const Increment& increment, uint64_t seed) {
  Dice dice(seed);
  v1::SaveRequest request = FirstMessage(ref);
  request.set_base(base);
  request.set_commit(true);
  std::string payload;
  for (const auto& [name, array] : increment.given) payload += Declare(name, array, dice, request);
  for (const auto& [name, rows] : increment.updates) {
    v1::TensorDeclaration& declaration = *request.add_tensors();
    *declaration.mutable_info() = MakeTensorInfo(name, rows.values.dtype, rows.values.shape);
    declaration.set_updates_rows(true);
    payload.append(AsText(AsBytes(rows.ids))).append(rows.values.encoding);
  }
  Saving saving(store);
  const Bytes bytes = AsBytes(payload);
  WS_RETURN_IF_ERROR(saving.Take(request, {&bytes, 1}));
  return std::move(saving).Commit().status();
}

std::vector<RankMessage> DealToRanks(const std::string& ref, const Version& version, int world_size,
                                     uint64_t seed) {
  Dice dice(seed);
  std::vector<RankMessage> ranks(world_size, RankMessage{FirstMessage(ref)});
  for (int rank = 0; rank < world_size; ++rank) {
    v1::SaveRequest& request = ranks[rank].request;
    request.set_version_id(RandomId());
    request.set_commit(true);
    request.mutable_writer()->set_attempt(fmt::format("launch-{}", seed));
    request.mutable_writer()->set_rank(rank);
    request.mutable_writer()->set_world_size(world_size);
  }
  for (const auto& [name, array] : version) {
    std::vector<Box> boxes = dice.Tiling(array.shape, 5, array.grain());
    if (boxes.size() == 1) boxes.assign(world_size, Box::Whole(array.shape));
    for (size_t i = 0; i < boxes.size(); ++i) {
      RankMessage& rank = ranks[i % world_size];
      rank.payload += DeclareSlices(name, array, {boxes[i]}, rank.request);
    }
  }
  return ranks;
}

absl::Status SaveByRanks(Store& store, const std::vector<RankMessage>& ranks) {
  WS_ASSIGN_OR_RETURN(auto base, OpenBase(store, ranks.front().request));
  Round round(store, ranks.front().request, std::move(base));
  for (const RankMessage& rank : ranks) WS_RETURN_IF_ERROR(round.Join(rank.request));
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    WS_RETURN_IF_ERROR(ranks[rank].SendTo(
        [&](const auto& request, auto payload) { return round.Take(rank, request, payload); }));
    round.Finish(rank);
  }
  return round.Wait([] { return GoOn(); }).status();
}

}  // namespace warmstore
