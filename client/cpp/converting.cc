#include "client/cpp/converting.h"

#include <set>

namespace warmstore {
namespace {

constexpr const char* kBundle = "model";

// Stores some of the tensors, and declares the others absent.
template <typename IsStored>
absl::Status StoreSource(const Client& scratch, const Checkpoint& checkpoint,
                         const SaveOptions& assets, const IsStored& is_stored,
                         v1::WarmStartRequest& request) {
  std::vector<TensorSource> stored;
  request.clear_absent_tensors();
  for (const TensorSource& tensor : checkpoint.tensors) {
    if (is_stored(tensor)) {
      stored.push_back(tensor);
    } else {
      *request.add_absent_tensors() = MakeTensorInfo(tensor.name, tensor.dtype, tensor.shape);
    }
  }
  WS_ASSIGN_OR_RETURN(const v1::VersionInfo version, scratch.Save(kBundle, stored, assets));
  request.set_source_ref(RefOf(version));
  return absl::OkStatus();
}

// A TensorFlow checkpoint's names are in a string.
bool IsNeededToPlan(const TensorSource& tensor) {
  return tensor.dtype == DType::kString && tensor.shape.empty();
}

void TakeOver(Checkpoint changed, bool takes_all, Checkpoint& checkpoint) {
  checkpoint.files = std::move(changed.files);
  std::map<std::string, TensorSource*> by_name;
  for (TensorSource& tensor : checkpoint.tensors) by_name[tensor.name] = &tensor;
  if (takes_all) {
    checkpoint.tensors = std::move(changed.tensors);
    return;
  }
  for (TensorSource& tensor : changed.tensors) *by_name.at(tensor.name) = tensor;
}

}  // namespace

absl::StatusOr<v1::WarmStartResponse> Convert(const Client& scratch, Checkpoint checkpoint,
                                              const SaveOptions& assets,
                                              v1::WarmStartRequest request,
                                              std::span<const RemapArgument> remaps,
                                              const std::filesystem::path& out,
                                              const OutputOptions& output) {
  request.set_name(kBundle);
  const bool renames = !request.renames().empty();
  v1::WarmStartResponse report;
  if (!remaps.empty()) {
    v1::WarmStartRequest trial = request;
    trial.set_dry_run(true);
    trial.set_measure_norms(false);
    WS_RETURN_IF_ERROR(StoreSource(scratch, checkpoint, assets, IsNeededToPlan, trial));
    WS_ASSIGN_OR_RETURN(report, scratch.WarmStart(trial, remaps));
  }
  if (request.dry_run() && !request.measure_norms()) return report;

  std::set<std::string> moving;
  for (const v1::TensorReport& tensor : report.tensors()) moving.insert(tensor.name());
  const auto is_stored = [&](const TensorSource& tensor) {
    // The store also joins the slices of a partitioned tensor.
    return renames || moving.contains(tensor.name) || IsNeededToPlan(tensor) ||
           tensor.slices.size() != 1;
  };
  WS_RETURN_IF_ERROR(StoreSource(scratch, checkpoint, assets, is_stored, request));
  if (!remaps.empty() || renames) {
    WS_ASSIGN_OR_RETURN(report, scratch.WarmStart(request, remaps));
  }
  if (request.dry_run()) return report;

  WS_ASSIGN_OR_RETURN(Checkpoint changed, scratch.AsCheckpoint(kBundle));
  TakeOver(std::move(changed), renames, checkpoint);
  WS_RETURN_IF_ERROR(WriteCheckpoint(std::move(checkpoint), out, output).status());
  return report;
}

}  // namespace warmstore
