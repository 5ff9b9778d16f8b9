// Other replicas may have a data file open, so it is never rewritten in place. What is used
// goes to a new file, and each version gets a manifest that names that one. The old file
// then falls out of use like any other.

#include <algorithm>

#include "storage/compaction.h"
#include "storage/manifest.h"
#include "storage/objects/bucket_backend.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

struct Copy {
  std::string file_id;
  Extents kept;
  Pin pin;
};
using Copies = std::map<std::string, Copy>;

// Returns whether it has changed anything.
bool UseCopies(const Copies& copies, stored::Manifest& manifest) {
  std::map<std::string, std::string> new_ids;
  for (auto [id, extents] : DataFilesOf(manifest)) {
    const auto copy = copies.find(id);
    if (copy == copies.end()) continue;
    Extents kept = copy->second.kept;
    extents.insert(extents.end(), kept.begin(), kept.end());
    if (Unite(extents) == Unite(kept)) new_ids[id] = copy->second.file_id;
  }
  const auto redirect = [&](stored::Segment& segment) {
    if (new_ids.contains(segment.file_id())) segment.set_file_id(new_ids[segment.file_id()]);
  };
  for (stored::Tensor& tensor : *manifest.mutable_tensors()) {
    for (stored::Slice& slice : *tensor.mutable_slices()) redirect(*slice.mutable_segment());
    for (stored::Patch& patch : *tensor.mutable_patches()) {
      redirect(*patch.mutable_row_ids());
      redirect(*patch.mutable_rows());
    }
  }
  return !new_ids.empty();
}

template <typename Ids>
std::vector<stored::Listing> UsersOf(const Ids& file_ids, ObjectLog& log) {
  return log.WithState([&](const LogState& state) {
    std::vector<stored::Listing> users;
    for (const auto& [id, listing] : state.versions()) {
      if (std::ranges::any_of(listing.file_ids(),
                              [&](const std::string& file) { return file_ids.contains(file); })) {
        users.push_back(listing);
      }
    }
    return users;
  });
}

}  // namespace

absl::Status BucketBackend::Compact(Proceed proceed) {
  const auto file_ids =
      log_.WithState([&](const LogState&) { return std::exchange(maybe_sparse_, {}); });
  return file_ids.empty() ? absl::OkStatus() : CompactFiles(file_ids, kOftenDeadFraction, proceed);
}

absl::StatusOr<uint64_t> BucketBackend::Collect(Proceed proceed) {
  WS_RETURN_IF_ERROR(CatchUp());
  std::set<std::string> file_ids;
  log_.WithState([&](const LogState& state) {
    for (const auto& [id, listing] : state.versions())
      file_ids.insert(listing.file_ids().begin(), listing.file_ids().end());
  });
  WS_RETURN_IF_ERROR(CompactFiles(file_ids, kLeastDeadFraction, proceed));
  return collector_.Collect();
}

absl::Status BucketBackend::CompactFiles(const std::set<std::string>& file_ids,
                                         double dead_fraction, Proceed proceed) {
  for (const stored::Listing& user : UsersOf(file_ids, log_)) {
    WS_RETURN_IF_ERROR(proceed());
    WS_RETURN_IF_ERROR(Index(user.version()));
  }
  Copies copies;
  CatalogView view = catalog_->View();
  const auto copy_if_sparse = [&](const std::string& id) -> absl::Status {
    WS_ASSIGN_OR_RETURN(const bool is_used, view.IsDataFileUsed(id));
    if (!is_used) return absl::OkStatus();
    const Pin pin = Keep({id});
    WS_ASSIGN_OR_RETURN(const auto old_file, DataFile::Open(*this, id));
    WS_ASSIGN_OR_RETURN(Extents kept, FindExtentsToKeep(*old_file, view, dead_fraction));
    if (kept.empty()) return absl::OkStatus();
    const std::string new_id = RandomId();
    Copy copy{new_id, std::move(kept), KeepNew(new_id)};
    WS_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, CreateData(new_id));
    WS_RETURN_IF_ERROR(CopyExtents(*old_file, copy.kept, new_id, *file, proceed));
    WS_RETURN_IF_ERROR(FinishData(*file));
    copies.emplace(id, std::move(copy));
    return absl::OkStatus();
  };
  absl::Status first_error;
  for (const std::string& id : file_ids) {
    WS_RETURN_IF_ERROR(proceed());
    first_error.Update(copy_if_sparse(id));
  }
  for (const stored::Listing& user : UsersOf(copies, log_)) {
    absl::StatusOr<stored::Manifest> manifest = ReadManifest(user);
    absl::Status status = manifest.status();
    if (status.ok() && UseCopies(copies, *manifest)) status = List(*manifest, user.manifest_id());
    if (status != Outrun()) first_error.Update(status);
  }
  return first_error;
}

}  // namespace warmstore
