#include "storage/objects/bucket.h"

#include <re2/re2.h>

#include <future>
#include <pugixml.hpp>
#include <sstream>

#include "absl/time/time.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

absl::StatusOr<pugi::xml_node> Parse(const absl::StatusOr<S3Reply>& reply, const char* root,
                                     pugi::xml_document& document) {
  WS_RETURN_IF_ERROR(reply.status());
  if (document.load_buffer(reply->body.data(), reply->body.size()) && document.child(root))
    return document.child(root);
  return FailedPrecondition("the object store's answer is no {}; is it an S3 service?", root);
}

absl::Status UnlessNotFound(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Bucket>> Bucket::At(const std::string& url) {
  std::unique_ptr<Bucket> bucket(new Bucket);
  std::string name;
  if (!RE2::FullMatch(url + (url.ends_with('/') ? "" : "/"),
                      R"(s3://([a-z0-9][a-z0-9._-]*)/((?:[^/\pC]+/)*))", &name, &bucket->prefix_)) {
    return InvalidArgument("{} is not like s3://BUCKET/PREFIX", Quoted(url));
  }
  bucket->url_ = fmt::format("s3://{}/{}", name, bucket->prefix_);
  WS_ASSIGN_OR_RETURN(bucket->endpoint_, S3Endpoint::FromEnvironment(name));
  return bucket;
}

absl::StatusOr<ObjectInfo> Bucket::Examine(const std::string& key) {
  WS_ASSIGN_OR_RETURN(const S3Reply reply, endpoint_->Send({"HEAD", prefix_ + key}));
  return ObjectInfo{key, reply.content_length, reply.etag};
}

absl::StatusOr<std::string> Bucket::Get(const std::string& key) {
  WS_ASSIGN_OR_RETURN(S3Reply reply, endpoint_->Send({"GET", prefix_ + key}));
  return std::move(reply.body);
}

absl::Status Bucket::GetRange(const ObjectInfo& object, uint64_t offset, MutableBytes out,
                              bool tries_once) {
  S3Request request{.method = "GET",
                    .key = prefix_ + object.key,
                    .headers = {fmt::format("Range: bytes={}-{}", offset, offset + out.size() - 1)},
                    .range_contents = out,
                    .tries_once = tries_once};
  if (!object.etag.empty()) request.headers.push_back("If-Match: " + object.etag);
  absl::Status status = endpoint_->Send(request).status();
  if (!absl::IsAlreadyExists(status)) return status;
  return FailedPrecondition("{} has changed while it is being read", Quoted(url_ + object.key));
}

absl::Status Bucket::Put(const std::string& key, Bytes contents) {
  return endpoint_->Send({"PUT", prefix_ + key, {}, {}, contents}).status();
}

absl::Status Bucket::PutIfAbsent(const std::string& key, Bytes contents) {
  return endpoint_->Send({"PUT", prefix_ + key, {}, {"If-None-Match: *"}, contents}).status();
}

absl::StatusOr<std::string> Bucket::PutOrGet(const std::string& key, std::string contents) {
  const absl::Status status = PutIfAbsent(key, AsBytes(contents));
  if (absl::IsAlreadyExists(status)) return Get(key);
  WS_RETURN_IF_ERROR(status);
  return contents;
}

absl::Status Bucket::Delete(const std::string& key) {
  return UnlessNotFound(endpoint_->Send({"DELETE", prefix_ + key}).status());
}

absl::Status Bucket::List(const std::string& prefix, const std::string& after,
                          absl::FunctionRef<bool(ObjectInfo)> visit) {
  S3Request request{"GET", "", {{"list-type", "2"}, {"prefix", prefix_ + prefix}}};
  if (!after.empty()) request.query["start-after"] = prefix_ + after;
  while (true) {
    pugi::xml_document document;
    WS_ASSIGN_OR_RETURN(const pugi::xml_node page,
                        Parse(endpoint_->Send(request), "ListBucketResult", document));
    for (const pugi::xml_node& entry : page.children("Contents")) {
      const std::string key = entry.child_value("Key");
      // Consoles make such keys to show an empty folder.
      if (!key.starts_with(prefix_) || key.ends_with('/')) continue;
      absl::Time modified = absl::Now();
      absl::ParseTime(absl::RFC3339_full, entry.child_value("LastModified"), &modified, nullptr);
      if (!visit({key.substr(prefix_.size()), entry.child("Size").text().as_ullong(),
                  entry.child_value("ETag"), absl::ToUnixMicros(modified)})) {
        return absl::OkStatus();
      }
    }
    if (!page.child("IsTruncated").text().as_bool()) return absl::OkStatus();
    request.query["continuation-token"] = page.child_value("NextContinuationToken");
  }
}

absl::StatusOr<OpenUpload> Bucket::BeginUpload(const std::string& key) {
  pugi::xml_document document;
  WS_ASSIGN_OR_RETURN(const pugi::xml_node result,
                      Parse(endpoint_->Send({"POST", prefix_ + key, {{"uploads", ""}}}),
                            "InitiateMultipartUploadResult", document));
  return OpenUpload{key, result.child_value("UploadId")};
}

absl::StatusOr<std::string> Bucket::PutPart(const OpenUpload& upload, size_t number,
                                            Bytes contents) {
  S3Request request{.method = "PUT", .key = prefix_ + upload.key, .body = contents};
  request.query = {{"partNumber", std::to_string(number)}, {"uploadId", upload.id}};
  WS_ASSIGN_OR_RETURN(S3Reply reply, endpoint_->Send(request));
  return std::move(reply.etag);
}

absl::Status Bucket::CompleteUpload(const OpenUpload& upload,
                                    const std::vector<std::string>& etags) {
  pugi::xml_document document;
  pugi::xml_node parts = document.append_child("CompleteMultipartUpload");
  for (size_t i = 0; i < etags.size(); ++i) {
    pugi::xml_node part = parts.append_child("Part");
    part.append_child("PartNumber").text() = i + 1;
    part.append_child("ETag").text() = etags[i].c_str();
  }
  std::ostringstream xml;
  document.save(xml, "", pugi::format_raw);
  absl::Status status =
      endpoint_
          ->Send({"POST", prefix_ + upload.key, {{"uploadId", upload.id}}, {}, AsBytes(xml.view())})
          .status();
  // A try whose answer was lost may have completed it.
  return absl::IsNotFound(status) ? Examine(upload.key).status() : status;
}

absl::Status Bucket::AbortUpload(const OpenUpload& upload, bool tries_once) {
  S3Request request{"DELETE", prefix_ + upload.key, {{"uploadId", upload.id}}};
  request.tries_once = tries_once;
  return UnlessNotFound(endpoint_->Send(request).status());
}

absl::StatusOr<std::vector<OpenUpload>> Bucket::ListUploads(const std::string& prefix) {
  S3Request request{"GET", "", {{"prefix", prefix_ + prefix}, {"uploads", ""}}};
  for (std::vector<OpenUpload> uploads;;) {
    pugi::xml_document document;
    WS_ASSIGN_OR_RETURN(const pugi::xml_node page,
                        Parse(endpoint_->Send(request), "ListMultipartUploadsResult", document));
    for (const pugi::xml_node& entry : page.children("Upload")) {
      if (const std::string key = entry.child_value("Key"); key.starts_with(prefix_ + prefix))
        uploads.push_back({key.substr(prefix_.size()), entry.child_value("UploadId")});
    }
    if (!page.child("IsTruncated").text().as_bool()) return uploads;
    request.query["key-marker"] = page.child_value("NextKeyMarker");
    request.query["upload-id-marker"] = page.child_value("NextUploadIdMarker");
  }
}

absl::Status InParallel(size_t count, absl::FunctionRef<absl::Status(size_t)> request) {
  constexpr size_t kAtOnce = 16;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    absl::Status status;
    for (size_t i = 0; status.ok() && (i = next++) < count;) status = request(i);
    next = count;
    return status;
  };
  std::vector<std::future<absl::Status>> helpers;
  while (helpers.size() + 1 < std::min(count, kAtOnce))
    helpers.push_back(std::async(std::launch::async, work));
  absl::Status status = work();
  for (std::future<absl::Status>& helper : helpers) status.Update(helper.get());
  return status;
}

}  // namespace warmstore
