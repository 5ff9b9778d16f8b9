#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace warmstore {

struct ExportOptions {
  // Replace an earlier export at the same place. Unrelated files stay either way.
  bool overwrite = false;
  // Of tensor data in one shard of a safetensors folder. A larger tensor gets a shard to itself.
  int64_t max_shard_bytes = 5'000'000'000;
  // For safetensors headers. TensorFlow's format has no place for it.
  std::map<std::string, std::string> metadata;
  // Written beside the weights, such as config.json: contents by plain file name.
  std::map<std::string, std::string> files;
};

}  // namespace warmstore
