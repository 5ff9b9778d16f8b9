// Signed HTTP requests to an S3 service, with retries.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensor/bytes.h"

namespace warmstore {

struct S3Request {
  const char* method;
  std::string key;
  std::map<std::string, std::string> query;
  std::vector<std::string> headers;
  Bytes body;
  MutableBytes range_contents;  // Takes a 206 reply's body, which must fill it.
  bool tries_once = false;
};

struct S3Reply {
  std::string body;
  std::string etag;
  uint64_t content_length = 0;
};

// One bucket of the service that the AWS_* variables describe. Thread-safe.
class S3Endpoint {
 public:
  static absl::StatusOr<std::unique_ptr<S3Endpoint>> FromEnvironment(const std::string& bucket);

  // Returns NOT_FOUND for a missing key or upload, ALREADY_EXISTS if a condition fails, and
  // UNAVAILABLE after half a minute of errors that may pass.
  absl::StatusOr<S3Reply> Send(const S3Request& request);

  // Fails every request, now and later.
  void Stop() { is_stopped_ = true; }

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  S3Endpoint() = default;

  absl::StatusOr<S3Reply> SendOnce(const S3Request& request);
  std::string UrlOf(const S3Request& request) const;
  Handle TakeHandle();

  std::string bucket_;
  std::string url_;
  std::string region_;
  std::string key_id_;
  std::string secret_;
  std::string session_token_;
  std::string ca_bundle_;
  std::atomic<bool> is_stopped_ = false;

  std::mutex mutex_;
  std::vector<Handle> idle_;  // Each keeps its connection open.
};

}  // namespace warmstore
