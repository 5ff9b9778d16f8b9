#include "server/warm_start/renaming.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

std::optional<std::string> Apply(const v1::Rename& rule, const std::string& name) {
  const std::string& old_name = rule.old_name();
  if (const size_t star = old_name.find('*'); star != std::string::npos) {
    if (name.size() + 1 < old_name.size() || !name.starts_with(old_name.substr(0, star)) ||
        !name.ends_with(old_name.substr(star + 1))) {
      return std::nullopt;
    }
    return absl::StrReplaceAll(rule.new_name(),
                               {{"*", name.substr(star, name.size() + 1 - old_name.size())}});
  }
  if (name == old_name) return rule.new_name();
  // A slot's name holds its weight's, and goes on after it.
  const size_t place = ("/" + name).find("/" + old_name + "/");
  if (place == std::string::npos) return std::nullopt;
  return std::string(name).replace(place, old_name.size(), rule.new_name());
}

std::string KeyName(const v1::Value& key) {
  return key.has_integer() ? std::to_string(key.integer()) : key.text();
}

// The keys that lead to an array.
using Path = std::vector<v1::Value>;

// Keeps the keys at both ends that the new name still has, and as many levels as it can.
Path PathTo(std::string name, std::span<const v1::Value> old_path) {
  Path front;
  Path back;
  for (; old_path.size() > 1 && name.starts_with(KeyName(old_path.front()) + "/");
       old_path = old_path.subspan(1)) {
    name.erase(0, KeyName(front.emplace_back(old_path.front())).size() + 1);
  }
  for (; old_path.size() > 1 && name.ends_with("/" + KeyName(old_path.back()));
       old_path = old_path.first(old_path.size() - 1)) {
    name.resize(name.size() - KeyName(back.emplace_back(old_path.back())).size() - 1);
  }
  const std::vector<std::string> middle =
      absl::StrSplit(name, absl::MaxSplits('/', static_cast<int>(old_path.size()) - 1));
  for (const std::string& key : middle) front.emplace_back().set_text(key);
  front.insert(front.end(), back.rbegin(), back.rend());
  return front;
}

absl::Status Insert(v1::Value& root, const Path& path, const std::string& tensor) {
  v1::Value* node = &root;
  for (const v1::Value& key : path) {
    if (!node->has_dict() && node->kind_case() != v1::Value::KIND_NOT_SET) break;
    v1::Value::Mapping& dict = *node->mutable_dict();
    const auto place = std::ranges::find(dict.keys(), KeyName(key), KeyName) - dict.keys().begin();
    if (place == dict.keys_size()) *dict.add_keys() = key;
    node = place >= dict.values_size() ? dict.add_values()
                                       : dict.mutable_values(static_cast<int>(place));
  }
  if (node->kind_case() != v1::Value::KIND_NOT_SET) {
    return InvalidArgument("the saved structure has something else where {} would go",
                           Quoted(tensor));
  }
  node->set_tensor(tensor);
  return absl::OkStatus();
}

// Takes the renamed arrays out of dictionaries. One within a list keeps its place.
class Detacher {
 public:
  explicit Detacher(const Renaming& renamed) : renamed_(renamed) {}

  // Returns whether that has emptied `dict`.
  bool Detach(v1::Value::Mapping& dict) {
    v1::Value::Mapping kept;
    for (int i = 0; i < std::min(dict.keys_size(), dict.values_size()); ++i) {
      v1::Value& value = *dict.mutable_values(i);
      path_.push_back(dict.keys(i));
      if (value.has_tensor() && renamed_(value.tensor()) != value.tensor()) {
        detached_.emplace_back(PathTo(renamed_(value.tensor()), path_), renamed_(value.tensor()));
      } else if (value.dict().keys().empty() || !Detach(*value.mutable_dict())) {
        if (!value.has_dict()) RenameInPlace(value);
        *kept.add_keys() = dict.keys(i);
        *kept.add_values() = std::move(value);
      }
      path_.pop_back();
    }
    dict = std::move(kept);
    return dict.keys().empty();
  }

  void RenameInPlace(v1::Value& node) const {
    if (node.has_tensor()) node.set_tensor(renamed_(node.tensor()));
    if (!node.has_dict() && !node.has_list() && !node.has_tuple()) return;
    auto* children =
        node.has_dict()
            ? node.mutable_dict()->mutable_values()
            : (node.has_list() ? node.mutable_list() : node.mutable_tuple())->mutable_items();
    for (v1::Value& child : *children) RenameInPlace(child);
  }

  const auto& detached() const { return detached_; }

 private:
  const Renaming& renamed_;
  Path path_;
  std::vector<std::pair<Path, std::string>> detached_;
};

}  // namespace

absl::StatusOr<Renaming> Renaming::Plan(const v1::WarmStartRequest& request,
                                        std::span<const v1::TensorInfo> arrays) {
  Renaming renaming;
  for (const v1::Rename& rule : request.renames()) {
    bool fits = false;
    for (const v1::TensorInfo& array : arrays) {
      if (auto name = Apply(rule, array.name())) {
        renaming.names_.try_emplace(array.name(), *std::move(name));
        fits = true;
      }
    }
    if (!fits) return NotFound("no tensor to rename matches {}", Quoted(rule.old_name()));
  }
  absl::flat_hash_set<std::string> taken;
  for (const v1::TensorInfo& array : arrays) {
    if (taken.insert(renaming(array.name())).second) continue;
    return InvalidArgument("two tensors would be named {}", Quoted(renaming(array.name())));
  }
  return renaming;
}

absl::Status Renaming::ApplyTo(v1::Value& structure) const {
  Detacher detacher(*this);
  if (structure.has_dict()) {
    detacher.Detach(*structure.mutable_dict());
  } else {
    detacher.RenameInPlace(structure);
  }
  for (const auto& [path, name] : detacher.detached())
    WS_RETURN_IF_ERROR(Insert(structure, path, name));
  return absl::OkStatus();
}

}  // namespace warmstore
