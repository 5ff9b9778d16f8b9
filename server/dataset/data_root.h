#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "pipeline/environment.h"

namespace warmstore {

// The only place that pipelines read files from. Paths are relative to it. Thread-safe.
class DataRoot {
 public:
  virtual ~DataRoot() = default;

  virtual std::string path() const = 0;
  // The files that match, sorted. A path that exists matches only itself.
  virtual absl::StatusOr<std::vector<std::string>> Glob(std::string_view pattern) = 0;
  virtual absl::StatusOr<pipeline::DataFile> Open(const std::string& path) = 0;
  // Ends any wait for it, as the server is stopping.
  virtual void Stop() {}

 protected:
  static constexpr size_t kMaxMatches = 1'000'000;

  static bool LeadsUp(const std::filesystem::path& relative) {
    return relative.empty() || *relative.begin() == "..";
  }
  static absl::Status Outside(std::string_view path) {
    return absl::PermissionDeniedError(
        fmt::format("{} lies outside the server's --data-root", Quoted(path)));
  }
  static absl::Status NoMatch(std::string_view pattern) {
    return NotFound("no file under the server's --data-root matches {}", Quoted(pattern));
  }
  static absl::Status TooManyMatches() {
    return ResourceExhausted("it matches over the limit of {} files", kMaxMatches);
  }
};

}  // namespace warmstore
