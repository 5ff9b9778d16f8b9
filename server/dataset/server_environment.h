#pragma once

#include <deque>
#include <mutex>

#include "pipeline/environment.h"
#include "server/dataset/data_root.h"
#include "storage/store.h"

namespace warmstore {

// Lets pipelines read the data root and the store.
class ServerEnvironment final : public pipeline::Environment {
 public:
  ServerEnvironment(Store& store, DataRoot& root, size_t max_offsets_bytes)
      : store_(store), root_(root), max_offsets_bytes_(max_offsets_bytes) {}

  std::vector<std::string> Glob(std::string_view pattern) override;
  pipeline::DataFile OpenFile(const std::string& path) override;
  std::shared_ptr<const pipeline::Offsets> FindOffsets(
      uint64_t key, absl::FunctionRef<pipeline::Offsets()> scan) override;
  pipeline::StoredTensor OpenTensor(const std::string& ref, const std::string& name) override;
  pipeline::StoredLookup OpenVocabulary(const std::string& ref, const std::string& name) override;
  uint64_t Fingerprint(std::string_view token) const override;

 private:
  Store& store_;
  DataRoot& root_;
  size_t max_offsets_bytes_;

  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<const pipeline::Offsets>> offsets_;
  std::deque<uint64_t> oldest_first_;
  size_t offsets_bytes_ = 0;
};

}  // namespace warmstore
