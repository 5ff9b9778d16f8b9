#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "io/segment_reader.h"
#include "proto/conversions.h"
#include "storage/backend.h"
#include "storage/data_file.h"

namespace warmstore {

// One committed version. Keeps its data files alive, so the version may be
// deleted meanwhile. For one thread at a time; the store must outlive it.
class VersionReader {
 public:
  VersionReader(Backend& backend, CatalogView catalog, v1::VersionInfo info, Pin pin)
      : backend_(backend),
        catalog_(std::move(catalog)),
        info_(std::move(info)),
        pin_(std::move(pin)) {}

  const v1::VersionInfo& info() const { return info_; }
  std::string ref() const { return RefOf(info_); }
  bool is_remote() const { return backend_.bucket() != nullptr; }

  absl::StatusOr<Metadata> ReadMetadata() { return catalog_.ReadMetadata(info_.id()); }
  absl::StatusOr<std::vector<stored::TensorRecord>> ListTensors() {
    return catalog_.ListTensors(info_.id());
  }
  // For a new version that shares this one's data, which stays for as long as this reader.
  absl::StatusOr<stored::Manifest> ToManifest();

  // Returns NOT_FOUND, suggesting near names.
  absl::StatusOr<stored::TensorRecord> FindTensor(const std::string& name, v1::TensorKind kind);
  absl::StatusOr<std::vector<stored::Slice>> FindSlices(const stored::TensorRecord& tensor,
                                                        int64_t begin, int64_t end) {
    return catalog_.FindSlices(info_.id(), tensor, begin, end);
  }

  absl::StatusOr<SegmentReader> OpenSegment(const stored::Segment& segment,
                                            uint64_t window_bytes = kMaxLoanBytes);

 private:
  Backend& backend_;
  CatalogView catalog_;
  v1::VersionInfo info_;
  Pin pin_;
  absl::flat_hash_map<std::string, std::shared_ptr<const DataFile>> open_files_;
};

}  // namespace warmstore
