// All that a pipeline can reach outside itself.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "pipeline/values/array.h"

namespace warmstore::pipeline {

// In each of these, `stamp` changes when the contents do.

struct DataFile {
  uint64_t size;
  uint64_t stamp;
  // Fills as much as it can, and returns how much. Less than all means the file's end.
  std::function<absl::StatusOr<size_t>(uint64_t offset, MutableBytes)> read;
};

struct StoredTensor {
  DType dtype;
  Shape shape;
  uint64_t stamp;
  std::function<Array(int64_t first_row, int64_t count)> read_rows;
};

struct StoredLookup {
  DType token_dtype;
  int64_t size;
  int64_t leading_rows;
  int64_t oov_buckets;
  uint64_t stamp;
  // Gives each token's id, or -1.
  std::function<void(const Array& tokens, std::span<int64_t> ids)> find;
};

// Where each record of a file starts.
using Offsets = std::vector<uint64_t>;

// It and what it returns are thread-safe. Failures are thrown.
class Environment {
 public:
  virtual ~Environment() = default;

  // The files that a pattern matches, in sorted order. That none does is an error.
  virtual std::vector<std::string> Glob(std::string_view pattern) = 0;
  virtual DataFile OpenFile(const std::string& path) = 0;
  // What `scan` gave for this key before, or else what it gives now.
  virtual std::shared_ptr<const Offsets> FindOffsets(uint64_t key,
                                                     absl::FunctionRef<Offsets()> scan) = 0;

  virtual StoredTensor OpenTensor(const std::string& ref, const std::string& name) = 0;
  virtual StoredLookup OpenVocabulary(const std::string& ref, const std::string& name) = 0;
  // TensorFlow's Fingerprint64.
  virtual uint64_t Fingerprint(std::string_view token) const = 0;
};

}  // namespace warmstore::pipeline
