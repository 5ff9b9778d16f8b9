#include "storage/objects/log_state.h"

#include "proto/conversions.h"
#include "tensor/random_id.h"

namespace warmstore {

std::string DataKey(std::string_view file_id) { return kDataPrefix + Hex(file_id); }
std::string ManifestKey(std::string_view manifest_id) { return kManifestPrefix + Hex(manifest_id); }

std::vector<std::string> KeysOf(const stored::Listing& listing) {
  std::vector<std::string> keys = {ManifestKey(listing.manifest_id())};
  for (const std::string& id : listing.file_ids()) keys.push_back(DataKey(id));
  return keys;
}

void LogState::Apply(const stored::LogEntry& entry) {
  Unlist(entry.remove(), entry.held_until());
  if (entry.has_publish()) {
    const stored::Listing& listing = entry.publish();
    Unlist(listing.version().id(), entry.held_until());
    versions_[listing.version().id()] = listing;
    refs_.insert(RefOf(listing.version()));
    for (const std::string& key : KeysOf(listing)) Use(key);
  }
  for (const auto& [bundle, policy] : entry.policies()) policies_[bundle] = policy;
  for (const std::string& key : entry.hold()) Hold(key, entry.held_until());
  for (const std::string& key : entry.condemn()) {
    unused_.erase(key);
    condemned_.insert(key);
  }
  for (const std::string& key : entry.forget()) condemned_.erase(key);
  for (const std::string& key : entry.set_aside()) {
    if (set_aside_.insert(key).second) Use(key);
  }
}

void LogState::Use(const std::string& key) {
  ++users_[key];
  unused_.erase(key);
}

void LogState::Hold(const std::string& key, int64_t until) {
  if (IsUsed(key) || condemned_.contains(key)) return;
  int64_t& held_until = unused_[key];
  held_until = std::max(held_until, until);
}

void LogState::Unlist(const std::string& version_id, int64_t held_until) {
  const auto listed = versions_.extract(version_id);
  if (!listed) return;
  refs_.erase(RefOf(listed.mapped().version()));
  for (const std::string& key : KeysOf(listed.mapped())) {
    if (--users_[key] == 0) users_.erase(key);
    Hold(key, held_until);
  }
}

stored::LogCheckpoint LogState::ToCheckpoint() const {
  stored::LogCheckpoint checkpoint;
  for (const auto& [id, listing] : versions_)
    *checkpoint.add_entries()->mutable_publish() = listing;
  std::map<int64_t, stored::LogEntry> holds;
  for (const auto& [key, until] : unused_) holds[until].add_hold(key);
  for (auto& [until, entry] : holds) {
    entry.set_held_until(until);
    *checkpoint.add_entries() = std::move(entry);
  }
  stored::LogEntry& rest = *checkpoint.add_entries();
  rest.mutable_policies()->insert(policies_.begin(), policies_.end());
  rest.mutable_condemn()->Assign(condemned_.begin(), condemned_.end());
  rest.mutable_set_aside()->Assign(set_aside_.begin(), set_aside_.end());
  return checkpoint;
}

const stored::Listing* LogState::Find(const std::string& version_id) const {
  const auto found = versions_.find(version_id);
  return found == versions_.end() ? nullptr : &found->second;
}

stored::Policy LogState::PolicyOf(const std::string& bundle) const {
  const auto found = policies_.find(bundle);
  return found == policies_.end() ? stored::Policy() : found->second;
}

}  // namespace warmstore
