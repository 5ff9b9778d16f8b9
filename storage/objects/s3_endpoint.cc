#include "storage/objects/s3_endpoint.h"

#include <curl/curl.h>
#include <openssl/evp.h>

#include <chrono>
#include <optional>
#include <pugixml.hpp>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostIdleHandles = 48;

std::string Setting(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != 0) return value;
  }
  return "";
}

std::string UrlEncoded(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), curl_free);
  return encoded.get();
}

std::string Md5Of(Bytes bytes) {
  std::string digest(16, '\0');
  EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<uint8_t*>(digest.data()), nullptr,
             EVP_md5(), nullptr);
  return absl::Base64Escape(digest);
}

long HttpCodeOf(CURL* curl) {
  long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  return code;
}

struct Receiver {
  static size_t Take(const char* data, size_t, size_t size, Receiver* receiver) {
    if (const long code = HttpCodeOf(receiver->curl);
        code == 206 && size <= receiver->room.size()) {
      std::memcpy(receiver->room.data(), data, size);
      receiver->room = receiver->room.subspan(size);
    } else if (code >= 300 || !receiver->wants_range) {
      receiver->reply.body.append(data, size);
    } else {
      return 0;
    }
    return size;
  }

  CURL* curl;
  MutableBytes room;
  bool wants_range = !room.empty();
  S3Reply reply;
};

absl::Status StatusOf(CURLcode result) {
  if (result == CURLE_OK) return absl::OkStatus();
  if (result == CURLE_WRITE_ERROR) return FailedPrecondition("it does not honour Range");
  const bool is_a_setting = result == CURLE_PEER_FAILED_VERIFICATION ||
                            result == CURLE_SSL_CACERT_BADFILE || result == CURLE_URL_MALFORMAT ||
                            result == CURLE_UNSUPPORTED_PROTOCOL;
  return {is_a_setting ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kUnavailable,
          curl_easy_strerror(result)};
}

absl::Status StatusOf(const S3Request& request, long http_code, const std::string& body) {
  // Completing an upload answers 200 at once, and only then knows whether it has failed.
  if (http_code < 300 && request.method != std::string_view("POST")) return absl::OkStatus();
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  const pugi::xml_node error = document.child("Error");
  if (http_code < 300 && !error && document.document_element()) return absl::OkStatus();

  const std::string_view code = error.child_value("Code");
  const std::string message =
      fmt::format("HTTP {} {} {}", http_code, Escaped(code), Escaped(error.child_value("Message")));
  if (code == "NoSuchKey" || code == "NoSuchUpload" || (http_code == 404 && body.empty()))
    return NotFound("{}", message);
  if (http_code == 412) return AlreadyExists("{}", message);
  // 409 is a race between conditional writes that the service has not settled.
  const bool may_pass = http_code < 300 || http_code == 408 || http_code == 409 ||
                        http_code == 429 || (http_code >= 500 && http_code != 501) ||
                        code == "RequestTimeout" || code == "BadDigest" || code == "ExpiredToken";
  return may_pass ? Unavailable("{}", message) : FailedPrecondition("{}", message);
}

}  // namespace

absl::StatusOr<std::unique_ptr<S3Endpoint>> S3Endpoint::FromEnvironment(const std::string& bucket) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  std::unique_ptr<S3Endpoint> endpoint(new S3Endpoint);
  endpoint->bucket_ = bucket;
  endpoint->key_id_ = Setting({"AWS_ACCESS_KEY_ID"});
  endpoint->secret_ = Setting({"AWS_SECRET_ACCESS_KEY"});
  if (endpoint->key_id_.empty() || endpoint->secret_.empty())
    return FailedPrecondition("a bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  endpoint->session_token_ = Setting({"AWS_SESSION_TOKEN"});
  endpoint->ca_bundle_ = Setting({"AWS_CA_BUNDLE"});
  std::string& region = endpoint->region_ = Setting({"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (region.empty()) region = "us-east-1";

  if (std::string url = Setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}); !url.empty()) {
    endpoint->url_ = url + (url.ends_with('/') ? "" : "/") + bucket;
  } else if (bucket.find('.') == std::string::npos) {
    endpoint->url_ = fmt::format("https://{}.s3.{}.amazonaws.com", bucket, region);
  } else {  // The wildcard certificate does not cover such a name.
    endpoint->url_ = fmt::format("https://s3.{}.amazonaws.com/{}", region, bucket);
  }
  return endpoint;
}

// In SigV4's canonical form, because older libcurls sign a URL as it is given.
std::string S3Endpoint::UrlOf(const S3Request& request) const {
  std::string url = url_ + "/" + absl::StrReplaceAll(UrlEncoded(request.key), {{"%2F", "/"}});
  char separator = '?';
  for (const auto& [name, value] : request.query)
    url += std::exchange(separator, '&') + name + "=" + UrlEncoded(value);
  return url;
}

S3Endpoint::Handle S3Endpoint::TakeHandle() {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return {curl_easy_init(), curl_easy_cleanup};
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

absl::StatusOr<S3Reply> S3Endpoint::SendOnce(const S3Request& request) {
  Handle handle = TakeHandle();
  CURL* const curl = handle.get();
  curl_slist* headers = curl_slist_append(nullptr, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
  const absl::Cleanup put_back = [&] {
    curl_easy_reset(curl);
    curl_slist_free_all(headers);
    const std::lock_guard lock(mutex_);
    if (idle_.size() < kMostIdleHandles) idle_.push_back(std::move(handle));
  };
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl, option, value); };
  const auto add_header = [&](const std::string& header) {
    headers = curl_slist_append(headers, header.c_str());
  };
  for (const std::string& header : request.headers) add_header(header);
  if (!session_token_.empty()) add_header("x-amz-security-token: " + session_token_);

  const std::string_view method = request.method;
  if (method == "PUT" || method == "POST") {
    add_header("Content-Type: application/octet-stream");
    // MD5 would halve the speed of parts, whose blocks have checksums of their own.
    if (!request.query.contains("partNumber")) add_header("Content-MD5: " + Md5Of(request.body));
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : AsText(request.body).data());
  }
  set(CURLOPT_NOBODY, long{method == "HEAD"});
  set(CURLOPT_CUSTOMREQUEST, request.method);
  set(CURLOPT_URL, UrlOf(request).c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", region_).c_str());
  set(CURLOPT_USERNAME, key_id_.c_str());
  set(CURLOPT_PASSWORD, secret_.c_str());
  if (!ca_bundle_.empty()) set(CURLOPT_CAINFO, ca_bundle_.c_str());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_CONNECTTIMEOUT, 10L);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  // Completing an upload can take minutes, with only a space now and then.
  set(CURLOPT_LOW_SPEED_TIME, method == "POST" && !request.body.empty() ? 900L : 20L);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFODATA, &is_stopped_);
  set(
      CURLOPT_XFERINFOFUNCTION,
      +[](std::atomic<bool>* is_stopped, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
        return static_cast<int>(is_stopped->load());
      });
  Receiver receiver{curl, request.range_contents};
  set(CURLOPT_WRITEDATA, &receiver);
  set(CURLOPT_WRITEFUNCTION, Receiver::Take);

  WS_RETURN_IF_ERROR(StatusOf(curl_easy_perform(curl)));
  WS_RETURN_IF_ERROR(StatusOf(request, HttpCodeOf(curl), receiver.reply.body));
  if (!receiver.room.empty()) return DataLoss("the object is cut off");
  if (curl_header* etag = nullptr;
      curl_easy_header(curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK) {
    receiver.reply.etag = etag->value;
  }
  curl_off_t length = 0;
  curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
  receiver.reply.content_length = std::max<curl_off_t>(length, 0);
  return std::move(receiver.reply);
}

absl::StatusOr<S3Reply> S3Endpoint::Send(const S3Request& request) {
  std::optional<std::chrono::steady_clock::time_point> give_up;
  for (auto longest_pause = 20ms;; longest_pause = std::min(2 * longest_pause, 2000ms)) {
    absl::StatusOr<S3Reply> reply = SendOnce(request);
    if (reply.ok()) return reply;
    if (!give_up) give_up = std::chrono::steady_clock::now() + 30s;
    // That will not pass, but the client may find a replica with newer keys.
    const bool has_expired = MessageOf(reply.status()).find("ExpiredToken") != std::string::npos;
    if (!absl::IsUnavailable(reply.status()) || has_expired || request.tries_once || is_stopped_ ||
        std::chrono::steady_clock::now() > *give_up) {
      return Annotate(reply.status(),
                      fmt::format("the object store cannot {} {}", request.method,
                                  Quoted(fmt::format("s3://{}/{}", bucket_, request.key))));
    }
    // At random, so that throttled replicas do not come back together.
    std::this_thread::sleep_for(longest_pause * static_cast<uint8_t>(RandomId()[0]) / UINT8_MAX);
  }
}

}  // namespace warmstore
