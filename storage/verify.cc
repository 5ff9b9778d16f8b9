#include "storage/verify.h"

#include "absl/container/flat_hash_set.h"

namespace warmstore {
namespace {

class Verifier {
 public:
  Verifier(Store& store, absl::FunctionRef<absl::Status()> proceed)
      : store_(store), proceed_(proceed) {}

  absl::Status CheckVersion(const std::string& ref) {
    absl::StatusOr<VersionReader> version = store_.Read(ref);
    if (!version.ok() && !absl::IsDataLoss(version.status())) return version.status();
    findings_.set_num_versions(findings_.num_versions() + 1);
    if (!version.ok()) return Note(ref, nullptr, version.status());

    const absl::Status manifest = store_.backend().ReadManifest(version->info()).status();
    if (absl::IsUnavailable(manifest)) return manifest;
    // Unless it was deleted just now.
    if (!manifest.ok() && store_.Read(version->ref(), version->info().id()).ok()) {
      WS_RETURN_IF_ERROR(Note(version->ref(), nullptr, DataLoss("{}", MessageOf(manifest))));
    }
    const auto tensors = version->ListTensors();
    if (!tensors.ok()) return Note(version->ref(), nullptr, tensors.status());
    for (const stored::TensorRecord& tensor : *tensors) {
      WS_RETURN_IF_ERROR(Note(version->ref(), &tensor.info(), CheckTensor(*version, tensor)));
    }
    return absl::OkStatus();
  }

  const v1::VerifyResponse& findings() const { return findings_; }

 private:
  // Records damage, and passes any other error on.
  absl::Status Note(const std::string& ref, const v1::TensorInfo* tensor,
                    const absl::Status& status) {
    if (!absl::IsDataLoss(status)) return status;
    v1::Damage& damage = *findings_.add_damage();
    damage.set_ref(ref);
    damage.set_is_of_manifest(tensor == nullptr);
    if (tensor != nullptr) damage.set_tensor(tensor->name());
    damage.set_message(MessageOf(status));
    return absl::OkStatus();
  }

  absl::Status CheckTensor(VersionReader& version, const stored::TensorRecord& tensor) {
    WS_ASSIGN_OR_RETURN(const auto slices, version.FindSlices(tensor, 0, INT64_MAX));
    for (const stored::Slice& slice : slices) {
      WS_RETURN_IF_ERROR(CheckSegment(version, slice.segment()));
    }
    for (const stored::Patch& patch : tensor.patches()) {
      WS_RETURN_IF_ERROR(CheckSegment(version, patch.row_ids()));
      WS_RETURN_IF_ERROR(CheckSegment(version, patch.rows()));
    }
    return absl::OkStatus();
  }

  absl::Status CheckSegment(VersionReader& version, const stored::Segment& segment) {
    std::pair<std::string, uint64_t> place(segment.file_id(), segment.offset());
    if (sound_.contains(place)) return absl::OkStatus();
    WS_ASSIGN_OR_RETURN(SegmentReader reader, version.OpenSegment(segment));
    for (uint64_t done = 0; done < segment.size(); done += window_.size()) {
      WS_RETURN_IF_ERROR(proceed_());
      window_.Resize(std::min(kMaxLoanBytes, segment.size() - done));
      WS_RETURN_IF_ERROR(reader.Read(done, AsMutableBytes(window_)));
    }
    findings_.set_num_bytes(findings_.num_bytes() + segment.size());
    sound_.insert(std::move(place));
    return absl::OkStatus();
  }

  Store& store_;
  absl::FunctionRef<absl::Status()> proceed_;
  v1::VerifyResponse findings_;
  Buffer window_;
  absl::flat_hash_set<std::pair<std::string, uint64_t>> sound_;  // Versions share segments.
};

}  // namespace

absl::StatusOr<v1::VerifyResponse> Verify(Store& store, const std::string& ref,
                                          absl::FunctionRef<absl::Status()> proceed) {
  store.backend().ForgetCopies();
  Verifier verifier(store, proceed);
  if (!ref.empty()) {
    WS_RETURN_IF_ERROR(verifier.CheckVersion(ref));
    return verifier.findings();
  }
  WS_ASSIGN_OR_RETURN(const auto versions, store.List(""));
  for (const v1::VersionInfo& version : versions) {
    if (version.name().find(kDamagedSuffix) != std::string::npos) continue;
    const absl::Status status = verifier.CheckVersion(RefOf(version));
    if (!absl::IsNotFound(status)) WS_RETURN_IF_ERROR(status);
  }
  return verifier.findings();
}

}  // namespace warmstore
