#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "proto/conversions.h"
#include "storage/catalog.h"
#include "storage/collector.h"
#include "storage/segment_reader.h"

namespace warmstore {

// One committed version. Keeps its data files alive, so the version may be
// deleted meanwhile. For one thread at a time; the store must outlive it.
class VersionReader {
 public:
  VersionReader(const StoreFolder& folder, CatalogView catalog, v1::VersionInfo info,
                Collector::Pin pin)
      : folder_(folder),
        catalog_(std::move(catalog)),
        info_(std::move(info)),
        pin_(std::move(pin)) {}

  const v1::VersionInfo& info() const { return info_; }
  std::string ref() const { return RefOf(info_); }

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
  const StoreFolder& folder_;
  CatalogView catalog_;
  v1::VersionInfo info_;
  Collector::Pin pin_;
  absl::flat_hash_map<std::string, std::shared_ptr<const DataFile>> open_files_;
};

}  // namespace warmstore
