#pragma once

#include <future>

#include "storage/objects/bucket.h"
#include "storage/objects/object_cache.h"

namespace warmstore {

// Opens objects as files, whose reads go through the cache. Requests run ahead of a reader
// that goes in order, or has said what it will read. Thread-safe. It must outlive the files.
class Downloads {
 public:
  Downloads(Bucket& bucket, ObjectCache& cache, size_t most_ahead)
      : bucket_(bucket), cache_(cache), slots_(most_ahead) {}

  // For a key whose contents never change.
  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& key);
  // For the contents that have this ETag.
  std::unique_ptr<File> Open(ObjectInfo object);

 private:
  class Reader;

  // Returns false if there is no room for another request.
  bool FetchAhead(const ObjectInfo& object, const std::string& name, Extent wanted);

  Bucket& bucket_;
  ObjectCache& cache_;
  std::mutex mutex_;
  std::vector<std::future<void>> slots_;
};

}  // namespace warmstore
