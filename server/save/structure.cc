#include "server/save/structure.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

// Finds a dictionary's values by key, and adds null ones for new keys.
class Entries {
 public:
  explicit Entries(v1::Value::Mapping& dict) : dict_(dict) {
    while (dict.values_size() < dict.keys_size()) dict.add_values();
    for (int i = 0; i < dict.keys_size(); ++i) places_[dict.keys(i).SerializeAsString()] = i;
  }

  v1::Value& operator[](const v1::Value& key) {
    const auto [place, is_new] = places_.try_emplace(key.SerializeAsString(), dict_.keys_size());
    if (is_new) *dict_.add_keys() = key;
    if (place->second == dict_.values_size()) dict_.add_values();
    return *dict_.mutable_values(place->second);
  }

 private:
  v1::Value::Mapping& dict_;
  absl::flat_hash_map<std::string, int> places_;
};

int SizeOf(const v1::Value::Mapping& dict) {
  return std::min(dict.keys_size(), dict.values_size());
}

bool IsNull(const v1::Value& value) { return value.kind_case() == v1::Value::KIND_NOT_SET; }

const v1::Value::Sequence& SequenceOf(const v1::Value& value) {
  return value.has_list() ? value.list() : value.tuple();
}

void CollectTensors(const v1::Value& node, absl::flat_hash_set<std::string>& names) {
  if (node.has_tensor()) names.insert(node.tensor());
  for (const v1::Value& child : node.has_dict() ? node.dict().values() : SequenceOf(node).items()) {
    CollectTensors(child, names);
  }
}

absl::Status MergeAt(const std::string& path, const v1::Value& other, v1::Value& node) {
  if (IsNull(node)) {
    node = other;
  } else if (node.has_dict() && other.has_dict()) {
    Entries entries(*node.mutable_dict());
    for (int i = 0; i < SizeOf(other.dict()); ++i) {
      const v1::Value& key = other.dict().keys(i);
      const std::string name = key.has_integer() ? std::to_string(key.integer()) : key.text();
      WS_RETURN_IF_ERROR(MergeAt(path + name + "/", other.dict().values(i), entries[key]));
    }
  } else if ((node.has_list() || node.has_tuple()) && node.kind_case() == other.kind_case()) {
    auto& items = *(node.has_list() ? node.mutable_list() : node.mutable_tuple())->mutable_items();
    for (int i = 0; i < SequenceOf(other).items_size(); ++i) {
      if (i == items.size()) items.Add();
      WS_RETURN_IF_ERROR(
          MergeAt(fmt::format("{}{}/", path, i), SequenceOf(other).items(i), items[i]));
    }
  } else if (!IsNull(other) && node.SerializeAsString() != other.SerializeAsString()) {
    return InvalidArgument("the ranks disagree about the value of {}",
                           Quoted(path.substr(0, path.size() - 1)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MergeAgreeing(const v1::Value& other, v1::Value& structure) {
  return MergeAt("", other, structure);
}

void MergeOver(const v1::Value& newer, v1::Value& base) {
  if (!newer.has_dict() || !base.has_dict()) {
    base = newer;
    return;
  }
  Entries entries(*base.mutable_dict());
  for (int i = 0; i < SizeOf(newer.dict()); ++i)
    MergeOver(newer.dict().values(i), entries[newer.dict().keys(i)]);
}

absl::flat_hash_set<std::string> TensorsIn(const v1::Value& structure) {
  absl::flat_hash_set<std::string> names;
  CollectTensors(structure, names);
  return names;
}

absl::Status AddMissing(const std::vector<std::string>& tensors, v1::Value& structure) {
  const absl::flat_hash_set<std::string> present = TensorsIn(structure);
  std::optional<Entries> entries;
  for (const std::string& name : tensors) {
    if (present.contains(name)) continue;
    if (!structure.has_dict() && !IsNull(structure)) {
      return InvalidArgument("{} has no place in a saved structure that is not a dict",
                             Quoted(name));
    }
    if (!entries) entries.emplace(*structure.mutable_dict());
    v1::Value key;
    key.set_text(name);
    v1::Value& place = (*entries)[key];
    if (!TensorsIn(place).empty()) {
      return InvalidArgument("{} names both a tensor and a group of tensors", Quoted(name));
    }
    place.set_tensor(name);
  }
  return absl::OkStatus();
}

}  // namespace warmstore
