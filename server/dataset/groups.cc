#include "server/dataset/groups.h"

namespace warmstore {
namespace {

// A feed whose ranks have all come and gone before the others is kept a while for those.
constexpr std::chrono::seconds kLinger(30);
constexpr int kMostLingering = 4;

std::optional<std::string> FindDifference(const Dealer& dealer, const stored::Deal& theirs) {
  const stored::Deal& ours = dealer.deal();
  if (ours.SerializeAsString() == theirs.SerializeAsString()) return std::nullopt;
  if (ours.world_size() != theirs.world_size())
    return fmt::format("its world size is {}, not {}", ours.world_size(), theirs.world_size());
  if (ours.split() != theirs.split() || ours.drop_remainder() != theirs.drop_remainder())
    return "its split or drop_remainder differs";
  if (auto stage = FindOtherStage(dealer.pipeline(), theirs)) return "in its pipeline, " + *stage;
  if (auto source = FindOtherSource(dealer.pipeline(), theirs)) return source;
  return "it has another epoch, or goes on from another state";
}

}  // namespace

absl::Status CheckMember(const v1::Member& member) {
  constexpr size_t kLongestName = 256;
  WS_RETURN_IF_ERROR(CheckRank(member.rank(), member.world_size()));
  if ((member.group().empty() && member.world_size() > 1) || member.group().size() > kLongestName) {
    return InvalidArgument(
        "the ranks need a group: a name of up to {} bytes for this launch of the job",
        kLongestName);
  }
  return absl::OkStatus();
}

double PatienceOf(const v1::Member& member) {
  return member.timeout_seconds() > 0 ? member.timeout_seconds() : 600;
}

Groups::Use::Use(Groups& groups, std::function<void()> cancel)
    : groups_(groups), cancel_(std::move(cancel)) {
  const std::lock_guard lock(groups.mutex_);
  place_ = groups.uses_.insert(groups.uses_.end(), this);
}

// `feed_` goes after the lock, as ending a feed waits for its thread.
Groups::Use::~Use() {
  const std::lock_guard lock(groups_.mutex_);
  groups_.uses_.erase(place_);
  if (!key_) return;
  Group& group = groups_.groups_[*key_];
  if (--group.uses > 0) return;
  group.unused_since = Clock::now();
  const auto lingering =
      std::ranges::count(groups_.groups_, 0, [](const auto& entry) { return entry.second.uses; });
  if (!feed_->IsAwaitingRanks() || lingering > kMostLingering) groups_.groups_.erase(*key_);
}

absl::StatusOr<Feed*> Groups::Use::Enter(const v1::Member& member, const Dealer& dealer) {
  feed_ = std::make_shared<Feed>(dealer.deal(), groups_.window_bytes_, groups_.has_replicas_);
  if (member.world_size() == 1) return feed_.get();
  std::shared_ptr<Feed> unused;
  const std::lock_guard lock(groups_.mutex_);
  const Key key(member.group(), member.ordinal());
  Group& group = groups_.groups_[key];
  const std::optional<std::string> difference =
      group.feed ? FindDifference(dealer, group.feed->deal()) : "";
  if (difference && group.uses > 0) {
    return InvalidArgument("rank {} does not iterate as the others of group {} do: {}",
                           member.rank(), Quoted(member.group()), *difference);
  }
  if (difference) unused = std::exchange(group.feed, feed_);
  ++group.uses;
  key_ = key;
  feed_ = group.feed;
  return feed_.get();
}

void Groups::Expire() {
  std::vector<std::shared_ptr<Feed>> expired;
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  for (Use* use : uses_) {
    if (std::chrono::duration<double>(now - use->waiting_since_.load()).count() > idle_seconds_)
      use->cancel_();
  }
  std::erase_if(groups_, [&](const auto& entry) {
    const bool has_expired = entry.second.uses == 0 && now - entry.second.unused_since > kLinger;
    if (has_expired) expired.push_back(entry.second.feed);
    return has_expired;
  });
}

}  // namespace warmstore
