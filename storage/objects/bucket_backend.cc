#include "storage/objects/bucket_backend.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "proto/conversions.h"
#include "storage/manifest.h"
#include "storage/sealed_record.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

absl::Status Collected(const std::string& key) {
  return absl::AbortedError(fmt::format(
      "{} was collected while this replica was out of touch, so nothing was saved; save again",
      key));
}

absl::Status Check(const Premises& premises, const LogState& state,
                   const v1::VersionInfo& version) {
  for (const std::string& id : {premises.listed_id, premises.moved_id}) {
    if (id.empty() || state.Find(id) != nullptr) continue;
    return absl::AbortedError(fmt::format("another replica has changed {} meanwhile; try again",
                                          Ref{version.name()}.home()));
  }
  if (premises.is_unpinned &&
      std::ranges::count(state.PolicyOf(version.name()).pinned_version_ids(), version.id()) > 0) {
    return FailedPrecondition("{} has just been pinned", RefOf(version));
  }
  return absl::OkStatus();
}

}  // namespace

BucketBackend::BucketBackend(std::unique_ptr<Bucket> bucket, std::unique_ptr<Catalog> catalog,
                             const StoreFolder& folder, const BucketOptions& options)
    : bucket_(std::move(bucket)),
      catalog_(std::move(catalog)),
      cache_(folder, options.cache_bytes),
      downloads_(*bucket_, cache_, options.most_transfers),
      upload_slots_(options.most_transfers),
      log_(*bucket_, [this](const stored::LogEntry& entry) { return Follow(entry); }),
      collector_(*bucket_, log_, duration_cast<std::chrono::microseconds>(options.grace)) {}

absl::StatusOr<std::unique_ptr<Store>> BucketBackend::OpenStore(const std::string& path,
                                                                const BucketOptions& options) {
  WS_ASSIGN_OR_RETURN(std::unique_ptr<Bucket> bucket, Bucket::At(options.url));
  WS_ASSIGN_OR_RETURN(std::unique_ptr<StoreFolder> folder,
                      StoreFolder::Open(ThrowawayFileSystem(), path, StoreFolder::Use::kReplica));
  WS_RETURN_IF_ERROR(folder->Empty(folder->CatalogFolder()));
  WS_ASSIGN_OR_RETURN(std::unique_ptr<Catalog> catalog, Catalog::Open(*folder));
  std::unique_ptr<BucketBackend> backend(
      new BucketBackend(std::move(bucket), std::move(catalog), *folder, options));
  WS_RETURN_IF_ERROR(backend->log_.Open());
  return std::make_unique<Store>(std::move(folder), std::move(backend));
}

absl::Status BucketBackend::Follow(const stored::LogEntry& entry) {
  collector_.NoteCondemned(entry);
  if (entry.has_publish()) {
    const v1::VersionInfo& version = entry.publish().version();
    WS_RETURN_IF_ERROR(catalog_->Announce(version));
    for (auto& [id, is_published] : publishing_) is_published |= id == version.id();
    last_commit_time_ = std::max(last_commit_time_, version.commit_time_micros());
  }
  if (entry.remove().empty()) return absl::OkStatus();
  WS_ASSIGN_OR_RETURN(const auto record, catalog_->View().FindVersionById(entry.remove()));
  return record ? catalog_->Remove(*record) : absl::OkStatus();
}

Pin BucketBackend::PublishOnce(const std::string& version_id) {
  const auto place = log_.WithState(
      [&](const LogState&) { return publishing_.emplace(publishing_.end(), version_id, false); });
  return Pin([this, place] { log_.WithState([&](const LogState&) { publishing_.erase(place); }); });
}

// Retention goes by these times, so a clock that lags must not make a new version look old.
int64_t BucketBackend::NextCommitTime() {
  return log_.WithState(
      [&](const LogState&) { return std::max(NowMicros(), last_commit_time_ + 1); });
}

absl::StatusOr<std::unique_ptr<File>> BucketBackend::OpenData(const std::string& file_id) {
  return downloads_.Open(DataKey(file_id));
}

absl::StatusOr<std::unique_ptr<File>> BucketBackend::CreateData(const std::string& file_id) {
  return std::make_unique<ObjectWriter>(*bucket_, DataKey(file_id), upload_slots_);
}

Pin BucketBackend::Keep(std::vector<std::string> file_ids) {
  for (std::string& id : file_ids) id = DataKey(id);
  return collector_.Keep(std::move(file_ids));
}

absl::StatusOr<stored::Listing> BucketBackend::ListingOf(const v1::VersionInfo& version) {
  return log_.WithState([&](const LogState& state) -> absl::StatusOr<stored::Listing> {
    if (const stored::Listing* listing = state.Find(version.id())) return *listing;
    return NotFound("{} has been deleted", RefOf(version));
  });
}

absl::StatusOr<stored::Manifest> BucketBackend::ReadManifest(const v1::VersionInfo& version) {
  WS_ASSIGN_OR_RETURN(const stored::Listing listing, ListingOf(version));
  return ReadManifest(listing);
}

absl::StatusOr<stored::Manifest> BucketBackend::ReadManifest(const stored::Listing& listing) {
  const std::string key = ManifestKey(listing.manifest_id());
  const std::string url = Quoted(bucket_->url() + key);
  const absl::StatusOr<std::string> record = bucket_->Get(key);
  if (absl::IsNotFound(record.status())) return DataLoss("{} is missing", url);
  WS_RETURN_IF_ERROR(record.status());
  stored::Manifest manifest;
  WS_RETURN_IF_ERROR(Annotate(Unseal(kManifestMagic, *record, manifest), url));
  if (manifest.version().id() == listing.version().id()) return manifest;
  return DataLoss("{} is the manifest of another version, {}", url, RefOf(manifest.version()));
}

absl::Status BucketBackend::Index(const v1::VersionInfo& version) {
  const std::lock_guard lock(
      index_mutexes_[std::hash<std::string>()(version.id()) % index_mutexes_.size()]);
  WS_ASSIGN_OR_RETURN(const auto record, catalog_->View().FindVersionById(version.id()));
  return record && record->lacks_tensors() ? Reindex(version).status() : absl::OkStatus();
}

absl::StatusOr<bool> BucketBackend::Reindex(const v1::VersionInfo& version) {
  const absl::StatusOr<stored::Listing> listing = ListingOf(version);
  if (!listing.ok()) return false;
  absl::StatusOr<stored::Manifest> manifest = ReadManifest(*listing);
  if (absl::IsDataLoss(manifest.status())) {
    const std::string damage = MessageOf(manifest.status());
    spdlog::error("{} is damaged: {}", RefOf(version), damage);
    *manifest.emplace().mutable_version() = listing->version();
    manifest->mutable_version()->set_damage(damage);
  }
  WS_RETURN_IF_ERROR(manifest.status());
  WS_RETURN_IF_ERROR(AddToCatalog(*manifest, listing->manifest_id()));
  return manifest->version().damage().empty();
}

absl::Status BucketBackend::AddToCatalog(const stored::Manifest& manifest,
                                         const std::string& manifest_id) {
  return log_.WithState([&](const LogState& state) {
    const stored::Listing* listed = state.Find(manifest.version().id());
    const bool is_current = listed != nullptr && listed->manifest_id() == manifest_id;
    return is_current ? catalog_->Add(manifest) : absl::OkStatus();
  });
}

absl::Status BucketBackend::Publish(const stored::Manifest& manifest, const Premises& premises) {
  return List(manifest, "", premises);
}

absl::Status BucketBackend::RewriteManifest(const stored::Manifest& manifest) {
  WS_ASSIGN_OR_RETURN(const stored::Listing listing, ListingOf(manifest.version()));
  return List(manifest, listing.manifest_id());
}

absl::Status BucketBackend::List(const stored::Manifest& manifest, const std::string& replaced_id,
                                 const Premises& premises) {
  stored::Listing listing;
  *listing.mutable_version() = manifest.version();
  listing.set_manifest_id(RandomId());
  for (const auto& [id, extents] : DataFilesOf(manifest)) listing.add_file_ids(id);
  const std::vector<std::string> keys = KeysOf(listing);
  const Pin pin = collector_.Keep(keys);

  // The pin notices what is condemned from now on. What the log has forgotten is gone.
  WS_RETURN_IF_ERROR(InParallel(keys.size(), [&](size_t i) {
    if (i == 0) return bucket_->Put(keys[0], AsBytes(Seal(kManifestMagic, manifest)));
    if (log_.WithState([&](const LogState& state) { return state.IsUsed(keys[i]); }))
      return absl::OkStatus();
    absl::Status status = bucket_->Examine(keys[i]).status();
    return absl::IsNotFound(status) ? Collected(keys[i]) : status;
  }));
  const auto decide = [&](const LogState& state, stored::LogEntry& entry) {
    const stored::Listing* listed = state.Find(manifest.version().id());
    if (replaced_id.empty() ? listed != nullptr || state.IsTaken(RefOf(manifest.version()))
                            : listed == nullptr || listed->manifest_id() != replaced_id) {
      return Outrun();
    }
    WS_RETURN_IF_ERROR(Check(premises, state, manifest.version()));
    if (listed == nullptr &&
        std::ranges::count(publishing_, std::pair(manifest.version().id(), true)) > 0) {
      return Unavailable("another replica has saved {}, and it has been deleted since",
                         RefOf(manifest.version()));
    }
    entry.set_remove(premises.moved_id);
    for (const std::string& key : keys) {
      if (collector_.IsLost(key)) return Collected(key);
    }
    *entry.mutable_publish() = listing;
    entry.set_held_until(collector_.HeldUntil());
    return absl::OkStatus();
  };
  WS_RETURN_IF_ERROR(log_.Append(decide));
  AddToCatalog(manifest, listing.manifest_id()).IgnoreError();  // Or else its first read does.
  return absl::OkStatus();
}

absl::Status BucketBackend::Remove(const stored::VersionRecord& record, const Premises& premises) {
  const v1::VersionInfo& version = record.version();
  return log_.Append([&](const LogState& state, stored::LogEntry& entry) {
    const stored::Listing* listed = state.Find(version.id());
    if (listed == nullptr) return absl::OkStatus();
    WS_RETURN_IF_ERROR(Check(premises, state, version));
    maybe_sparse_.insert(listed->file_ids().begin(), listed->file_ids().end());
    entry.set_remove(version.id());
    entry.set_held_until(collector_.HeldUntil());
    return absl::OkStatus();
  });
}

absl::StatusOr<stored::Policy> BucketBackend::ReadPolicy(const std::string& bundle) {
  WS_RETURN_IF_ERROR(CatchUp());
  return log_.WithState([&](const LogState& state) { return state.PolicyOf(bundle); });
}

absl::Status BucketBackend::WritePolicy(const std::string& bundle, const stored::Policy& before,
                                        const stored::Policy& after) {
  return log_.Append([&](const LogState& state, stored::LogEntry& entry) {
    if (state.PolicyOf(bundle).SerializeAsString() != before.SerializeAsString()) return Outrun();
    for (const std::string& id : after.pinned_version_ids()) {
      if (state.Find(id) == nullptr && std::ranges::count(before.pinned_version_ids(), id) == 0)
        return Outrun();
    }
    (*entry.mutable_policies())[bundle] = after;
    return absl::OkStatus();
  });
}

absl::Status BucketBackend::SetFilesAside(const v1::VersionInfo& version) {
  return log_.Append([&](const LogState& state, stored::LogEntry& entry) {
    if (const stored::Listing* listed = state.Find(version.id())) {
      for (const std::string& key : KeysOf(*listed)) entry.add_set_aside(key);
    }
    return absl::OkStatus();
  });
}

}  // namespace warmstore
