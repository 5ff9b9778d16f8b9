#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "storage/objects/s3_endpoint.h"

namespace warmstore {

struct ObjectInfo {
  std::string key;
  uint64_t size = 0;
  std::string etag;
  int64_t modified_micros = 0;  // Only from a listing.
};

struct OpenUpload {
  std::string key;
  std::string id;
};

// The objects under one prefix, to which keys are relative. Errors are S3Endpoint's. Thread-safe.
class Bucket {
 public:
  static bool IsUrl(std::string_view text) { return text.starts_with("s3://"); }
  // `url` is s3://BUCKET or s3://BUCKET/PREFIX. It sends nothing yet.
  static absl::StatusOr<std::unique_ptr<Bucket>> At(const std::string& url);

  // Ends with a slash.
  const std::string& url() const { return url_; }
  void Stop() { endpoint_->Stop(); }

  absl::StatusOr<ObjectInfo> Examine(const std::string& key);
  absl::StatusOr<std::string> Get(const std::string& key);
  // Returns FAILED_PRECONDITION if the object has been replaced since it was examined.
  absl::Status GetRange(const ObjectInfo& object, uint64_t offset, MutableBytes out,
                        bool tries_once = false);
  absl::Status Put(const std::string& key, Bytes contents);
  // Returns ALREADY_EXISTS if the key is taken, be it by a try of this call.
  absl::Status PutIfAbsent(const std::string& key, Bytes contents);
  // PutIfAbsent, but gives what the key holds afterwards.
  absl::StatusOr<std::string> PutOrGet(const std::string& key, std::string contents);
  absl::Status Delete(const std::string& key);

  // Visits the keys after `after` in order, for as long as `visit` returns true.
  absl::Status List(const std::string& prefix, const std::string& after,
                    absl::FunctionRef<bool(ObjectInfo)> visit);

  // Multipart uploads. Parts are numbered from 1, and PutPart gives the part's ETag.
  absl::StatusOr<OpenUpload> BeginUpload(const std::string& key);
  absl::StatusOr<std::string> PutPart(const OpenUpload& upload, size_t number, Bytes contents);
  absl::Status CompleteUpload(const OpenUpload& upload, const std::vector<std::string>& etags);
  absl::Status AbortUpload(const OpenUpload& upload, bool tries_once = false);
  absl::StatusOr<std::vector<OpenUpload>> ListUploads(const std::string& prefix);

 private:
  Bucket() = default;

  std::unique_ptr<S3Endpoint> endpoint_;
  std::string url_;
  std::string prefix_;
};

// Runs `request(i)` for each i below `count`, many at a time, until one fails.
absl::Status InParallel(size_t count, absl::FunctionRef<absl::Status(size_t)> request);

}  // namespace warmstore
