#include "storage/retention.h"

#include <algorithm>
#include <cmath>

namespace warmstore {
namespace {

using Versions = std::vector<v1::VersionInfo>;

// A bundle's stored policy, which nobody else changes or applies while this lives.
class HeldPolicy {
 public:
  HeldPolicy(Store& store, const std::string& bundle)
      : turn_(HoldRetention(store, bundle)), store_(store), bundle_(bundle) {}

  absl::Status Load() {
    WS_ASSIGN_OR_RETURN(loaded_, store_.backend().ReadPolicy(bundle_));
    policy_ = loaded_;
    return absl::OkStatus();
  }

  absl::Status Save() const { return store_.backend().WritePolicy(bundle_, loaded_, policy_); }

  v1::Retention& rule() { return *policy_.mutable_retention(); }

  bool IsPinned(const v1::VersionInfo& version) const {
    return std::ranges::count(policy_.pinned_version_ids(), version.id()) > 0;
  }

  void SetPinned(const v1::VersionInfo& version, bool pinned) {
    auto& ids = *policy_.mutable_pinned_version_ids();
    ids.erase(std::remove(ids.begin(), ids.end(), version.id()), ids.end());
    if (pinned) policy_.add_pinned_version_ids(version.id());
  }

  absl::Status Apply() {
    const v1::Retention& kept = policy_.retention();
    if (kept.keep_last() + kept.keep_every() + kept.keep_best() == 0) return absl::OkStatus();
    WS_ASSIGN_OR_RETURN(Versions versions, store_.List(bundle_));
    std::erase_if(versions, [](const auto& version) { return !version.damage().empty(); });
    if (versions.empty()) return absl::OkStatus();
    WS_ASSIGN_OR_RETURN(const std::vector<size_t> ranking, RankByMetric(versions));
    if (kept.keep_best() > 0 && ranking.empty()) return absl::OkStatus();

    std::vector<bool> stays(versions.size());
    for (int64_t i = 0; i < std::min(kept.keep_best(), std::ssize(ranking)); ++i)
      stays[ranking[i]] = true;
    // One saved below the highest steps would otherwise go as soon as it was acknowledged.
    stays[std::ranges::max_element(versions, {}, &v1::VersionInfo::commit_time_micros) -
          versions.begin()] = true;
    for (int64_t i = 0; i < std::ssize(versions) - std::max<int64_t>(1, kept.keep_last()); ++i) {
      const v1::VersionInfo& version = versions[i];
      const bool is_periodic = kept.keep_every() > 0 && version.step() % kept.keep_every() == 0;
      if (stays[i] || is_periodic || IsPinned(version)) continue;
      // A rewind on another replica takes the highest step first, and may be keeping this one.
      const Premises premises{.listed_id = versions.back().id(), .is_unpinned = true};
      WS_RETURN_IF_ERROR(store_.Delete(RefOf(version), version.id(), premises));
    }
    return absl::OkStatus();
  }

 private:
  // The positions of those that have the metric, best first, and of equals the earliest.
  absl::StatusOr<std::vector<size_t>> RankByMetric(const Versions& versions) const {
    const v1::Retention& kept = policy_.retention();
    std::vector<std::pair<double, size_t>> scores;
    for (size_t i = 0; i < versions.size() && kept.keep_best() > 0; ++i) {
      absl::StatusOr<VersionReader> version = store_.Read(RefOf(versions[i]), versions[i].id());
      if (absl::IsNotFound(version.status())) continue;
      WS_RETURN_IF_ERROR(version.status());
      WS_ASSIGN_OR_RETURN(Metadata metadata, version->ReadMetadata());
      const v1::Value& value = metadata[kept.metric()];
      if (!value.has_integer() && (!value.has_real() || std::isnan(value.real()))) continue;
      const double score = value.has_real() ? value.real() : static_cast<double>(value.integer());
      scores.emplace_back(kept.higher_is_better() ? -score : score, i);
    }
    std::ranges::sort(scores);
    std::vector<size_t> ranking;
    for (const auto& [score, position] : scores) ranking.push_back(position);
    return ranking;
  }

  Store::Turn turn_;
  Store& store_;
  std::string bundle_;
  stored::Policy loaded_;
  stored::Policy policy_;
};

absl::Status Check(const v1::Retention& rule) {
  for (const int64_t count : {rule.keep_last(), rule.keep_every(), rule.keep_best()}) {
    if (count < 0 || count > kMaxElements)
      return InvalidArgument("{} is not a count to keep", count);
  }
  if ((rule.keep_best() > 0) != rule.metric().empty()) return absl::OkStatus();
  return InvalidArgument("keep_best and metric go together");
}

}  // namespace

Store::Turn HoldRetention(Store& store, const std::string& bundle) {
  return {store, bundle + "/policy"};
}

absl::StatusOr<v1::RetainResponse> Retain(Store& store, const v1::RetainRequest& request) {
  WS_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  if (ref.step.has_value() != request.has_pinned()) {
    return InvalidArgument("pins are for a NAME@STEP, and retention for a NAME; {} is neither here",
                           ref.ToString());
  }
  HeldPolicy policy(store, ref.name);
  const bool changes = request.change_case() != v1::RetainRequest::CHANGE_NOT_SET;
  absl::Status status;
  do {
    WS_RETURN_IF_ERROR(policy.Load());
    if (request.has_retention()) {
      WS_RETURN_IF_ERROR(Check(policy.rule() = request.retention()));
    } else if (request.has_pinned()) {
      WS_ASSIGN_OR_RETURN(const VersionReader version, store.Read(request.ref()));
      policy.SetPinned(version.info(), request.pinned());
    }
    if (changes) status = policy.Save();
  } while (status == Backend::Outrun());
  WS_RETURN_IF_ERROR(status);
  if (changes) WS_RETURN_IF_ERROR(policy.Apply());

  v1::RetainResponse response;
  *response.mutable_retention() = policy.rule();
  WS_ASSIGN_OR_RETURN(const Versions versions, store.List(ref.name));
  for (const v1::VersionInfo& version : versions) {
    if (policy.IsPinned(version)) response.add_pinned_steps(version.step());
  }
  return response;
}

absl::Status ApplyRetention(Store& store, const std::string& bundle) {
  HeldPolicy policy(store, bundle);
  WS_RETURN_IF_ERROR(policy.Load());
  return policy.Apply();
}

absl::Status DeleteUnlessPinned(Store& store, const std::string& ref, const std::string& id) {
  WS_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  HeldPolicy policy(store, parsed.name);
  WS_RETURN_IF_ERROR(policy.Load());
  if (const auto version = store.Read(ref, id);
      parsed.step && version.ok() && policy.IsPinned(version->info())) {
    return FailedPrecondition("{} is pinned; unpin it first", ref);
  }
  return store.Delete(ref, id, {.is_unpinned = true});
}

}  // namespace warmstore
