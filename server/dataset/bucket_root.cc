#include "server/dataset/bucket_root.h"

#include <fnmatch.h>

#include <algorithm>

#include "pipeline/digest.h"
#include "storage/objects/downloads.h"

namespace warmstore {
namespace {

class BucketRoot final : public DataRoot {
 public:
  BucketRoot(std::unique_ptr<Bucket> bucket, const StoreFolder& folder, uint64_t cache_bytes,
             size_t most_transfers)
      : bucket_(std::move(bucket)),
        cache_(folder, cache_bytes),
        downloads_(*bucket_, cache_, most_transfers) {}

  std::string path() const override { return bucket_->url(); }
  void Stop() override { bucket_->Stop(); }

  absl::StatusOr<std::vector<std::string>> Glob(std::string_view pattern) override {
    WS_ASSIGN_OR_RETURN(const std::string wanted, KeyOf(pattern));
    absl::Status literal = bucket_->Examine(wanted).status();
    if (literal.ok()) return std::vector{wanted};
    if (!absl::IsNotFound(literal)) return literal;
    std::vector<std::string> keys;
    const auto add_if_it_matches = [&](ObjectInfo object) {
      if (fnmatch(wanted.c_str(), object.key.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0)
        keys.push_back(std::move(object.key));
      return keys.size() <= kMaxMatches;
    };
    WS_RETURN_IF_ERROR(
        bucket_->List(wanted.substr(0, wanted.find_first_of("*?[\\")), "", add_if_it_matches));
    if (keys.size() > kMaxMatches) return TooManyMatches();
    if (keys.empty()) return NoMatch(pattern);
    std::ranges::sort(keys);
    return keys;
  }

  absl::StatusOr<pipeline::DataFile> Open(const std::string& path) override {
    WS_ASSIGN_OR_RETURN(const std::string key, KeyOf(path));
    const absl::StatusOr<ObjectInfo> object = bucket_->Examine(key);
    if (absl::IsNotFound(object.status())) return NotFound("there is no {}", Quoted(key));
    WS_RETURN_IF_ERROR(object.status());
    return pipeline::DataFile{
        object->size, pipeline::Digest(object->size, AsBytes(object->etag)),
        [file = std::shared_ptr(downloads_.Open(*object))](uint64_t offset, MutableBytes out) {
          return file->ReadAt(offset, out);
        }};
  }

 private:
  // Some services resolve ".." in a key, so none may hold it.
  absl::StatusOr<std::string> KeyOf(std::string_view path) const {
    constexpr size_t kLongestKey = 1024;
    const std::string_view inner =
        path.starts_with(bucket_->url()) ? path.substr(bucket_->url().size()) : path;
    if (inner.size() > kLongestKey || inner.find('\0') != std::string_view::npos)
      return InvalidArgument("{} is no path", Quoted(path));
    const std::filesystem::path key = std::filesystem::path(inner).lexically_normal();
    if (Bucket::IsUrl(inner) || key.is_absolute() || LeadsUp(key) || key == ".")
      return Outside(path);
    return key.native();
  }

  std::unique_ptr<Bucket> bucket_;
  ObjectCache cache_;
  Downloads downloads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<DataRoot>> OpenBucketRoot(const std::string& url,
                                                         const StoreFolder& folder,
                                                         uint64_t cache_bytes,
                                                         size_t most_transfers) {
  WS_ASSIGN_OR_RETURN(std::unique_ptr<Bucket> bucket, Bucket::At(url));
  WS_RETURN_IF_ERROR(bucket->List("", "", [](const ObjectInfo&) { return false; }));
  return std::make_unique<BucketRoot>(std::move(bucket), folder, cache_bytes, most_transfers);
}

}  // namespace warmstore
