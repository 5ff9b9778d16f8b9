#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "store_format.pb.h"

namespace warmstore {

inline constexpr const char* kDataPrefix = "data/";
inline constexpr const char* kManifestPrefix = "manifests/";
std::string DataKey(std::string_view file_id);
std::string ManifestKey(std::string_view manifest_id);
// Its manifest and data files.
std::vector<std::string> KeysOf(const stored::Listing& listing);

// What the entries of a bucket's log add up to.
//
// An object is used by versions, or unused and held until some time, or condemned. An
// unused one can come into use again, and a condemned one cannot.
class LogState {
 public:
  void Apply(const stored::LogEntry& entry);
  stored::LogCheckpoint ToCheckpoint() const;

  const stored::Listing* Find(const std::string& version_id) const;
  stored::Policy PolicyOf(const std::string& bundle) const;
  bool IsTaken(const std::string& ref) const { return refs_.contains(ref); }
  bool IsUsed(const std::string& key) const { return users_.contains(key); }
  bool IsKnown(const std::string& key) const {
    return IsUsed(key) || unused_.contains(key) || condemned_.contains(key);
  }

  const std::map<std::string, stored::Listing>& versions() const { return versions_; }
  // With the time until which each is held.
  const absl::flat_hash_map<std::string, int64_t>& unused() const { return unused_; }
  const std::set<std::string>& condemned() const { return condemned_; }

 private:
  void Use(const std::string& key);
  void Hold(const std::string& key, int64_t until);
  void Unlist(const std::string& version_id, int64_t held_until);

  std::map<std::string, stored::Listing> versions_;
  std::set<std::string> refs_;
  std::map<std::string, stored::Policy> policies_;
  absl::flat_hash_map<std::string, int64_t> users_;
  absl::flat_hash_map<std::string, int64_t> unused_;
  std::set<std::string> condemned_;
  std::set<std::string> set_aside_;
};

}  // namespace warmstore
