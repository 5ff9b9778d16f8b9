#include "tests/unit/storage/modelled_store.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/save/saving.h"
#include "storage/manifest.h"
#include "storage/tensor_reader.h"

namespace warmstore {
namespace {

// Adds the declaration to `request`, and returns the slices' bytes.
std::string Declare(const std::string& name, const ModelArray& array, Dice& dice,
                    v1::SaveRequest& request) {
  v1::TensorDeclaration& declaration = *request.add_tensors();
  *declaration.mutable_info() = MakeTensorInfo(name, array.dtype, array.shape);
  std::string payload;
  for (const Box& box : dice.Tiling(array.shape, 5, array.grain())) {
    const std::string bytes = box.size == array.shape ? array.encoding : array.Select(box);
    v1::Slice& slice = *declaration.add_slices();
    *slice.mutable_box() = ToProto(box);
    slice.set_byte_size(bytes.size());
    payload += bytes;
  }
  return payload;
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
  WS_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  Dice dice(seed);
  Saving saving(store);
  v1::SaveRequest request;
  request.set_name(parsed.name);
  if (parsed.step) request.set_step(*parsed.step);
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

ModelledStore::ModelledStore() { spdlog::set_level(spdlog::level::off); }

void ModelledStore::Reopen() {
  Close();
  absl::StatusOr<std::unique_ptr<Store>> store = Store::Open(kRoot, disk_);
  error_.Update(store.status());
  if (store.ok()) store_ = *std::move(store);
}

void ModelledStore::Save(const std::string& ref, const Version& version, const std::string& id) {
  Change({{ref, version}},
         [&](Store& store) { return SaveVersion(store, ref, version, ++saves_, id); });
}

void ModelledStore::Delete(const std::string& ref) {
  Change({{ref, std::nullopt}}, [&](Store& store) { return store.Delete(ref); });
}

void ModelledStore::Change(const Outcome& outcome,
                           const std::function<absl::Status(Store&)>& action) {
  if (!store_) return error_.Update(FailedPrecondition("the store is not open"));
  const absl::Status status = action(*store_);
  error_.Update(status);
  for (const auto& [ref, state] : outcome) {
    auto& states = allowed_.try_emplace(ref, 1).first->second;
    if (status.ok()) states.clear();
    states.push_back(state);
  }
}

absl::Status ModelledStore::Compare(bool settle) {
  WS_ASSIGN_OR_RETURN(const auto listing, store_->List(""));
  std::set<std::string> listed;
  for (const v1::VersionInfo& version : listing) {
    listed.insert(RefOf(version));
    if (!allowed_.contains(RefOf(version))) return Internal("{} was never saved", RefOf(version));
  }
  for (auto& [ref, states] : allowed_) {
    std::optional<Version> found;
    if (listed.contains(ref)) {
      WS_ASSIGN_OR_RETURN(found, ReadVersion(*store_, ref));
    }
    if (std::find(states.begin(), states.end(), found) == states.end()) {
      return Internal("{} {}", ref,
                      !found          ? "is lost"
                      : states.back() ? "has the wrong contents"
                                      : "is back from the dead");
    }
    if (settle) states = {std::move(found)};
  }
  return absl::OkStatus();
}

absl::Status ModelledStore::CheckNoOrphans() {
  const StoreFolder& folder = store_->folder();
  // The fake disk can keep both names of a renamed file.
  std::set<std::string> needed = {kRoot + "/FORMAT", kRoot + "/FORMAT.new", kRoot + "/LOCK"};
  WS_ASSIGN_OR_RETURN(const auto listing, store_->List(""));
  for (const v1::VersionInfo& version : listing) {
    needed.insert(folder.ManifestPath(version));
    WS_ASSIGN_OR_RETURN(const stored::Manifest manifest, ReadManifest(folder, version));
    for (const auto& [id, extents] : DataFilesOf(manifest)) needed.insert(folder.DataFilePath(id));
  }
  for (const auto& [path, bytes] : disk_.Snapshot(kRoot)) {
    if (needed.contains(path) || path.starts_with(folder.CatalogFolder()) ||
        path.starts_with(folder.PolicyFolder()))
      continue;
    return Internal("{} is an orphan", path);
  }
  return absl::OkStatus();
}

absl::Status ModelledStore::ReopenAndCheck() {
  TakeError().IgnoreError();
  Reopen();
  WS_RETURN_IF_ERROR(TakeError());
  WS_RETURN_IF_ERROR(Compare(true));
  return CheckNoOrphans();
}

}  // namespace warmstore
