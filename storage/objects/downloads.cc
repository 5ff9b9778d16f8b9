#include "storage/objects/downloads.h"

#include <algorithm>
#include <array>

#include "absl/cleanup/cleanup.h"
#include "tensor/buffer.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr uint64_t kShortestRequest = 16 << 10;
constexpr uint64_t kShortestAhead = 64 << 10;
constexpr uint64_t kLongestRequest = 4 << 20;
constexpr uint64_t kFurthestAhead = 32 << 20;
constexpr size_t kMostPlannedAhead = 64;

// Settles the claim, whatever happens.
absl::StatusOr<Buffer> Fetch(Bucket& bucket, ObjectCache& cache, const ObjectInfo& object,
                             const std::string& name, Extent claimed, bool tries_once) {
  absl::Cleanup give_up = [&] { cache.Fill(name, claimed.offset, {}); };
  Buffer contents(claimed.size);
  WS_RETURN_IF_ERROR(bucket.GetRange(object, claimed.offset, AsMutableBytes(contents), tries_once));
  std::move(give_up).Cancel();
  cache.Fill(name, claimed.offset, AsBytes(contents));
  return contents;
}

}  // namespace

class Downloads::Reader final : public File {
 public:
  Reader(Downloads& downloads, ObjectInfo object)
      : downloads_(downloads),
        cache_(downloads.cache_),
        object_(std::move(object)),
        name_(downloads.bucket_.url() + object_.key + object_.etag),
        furthest_(std::min(kFurthestAhead, cache_.limit() / 8)) {}

  absl::StatusOr<uint64_t> Size() const override { return object_.size; }
  absl::Status Append(Bytes) override { return Unimplemented("an object cannot grow"); }
  absl::Status Sync() override { return absl::OkStatus(); }

  bool ForgetCopies() const override {
    cache_.Forget(name_);
    return true;
  }

  void WillRead(const Extents& extents) const override {
    const std::lock_guard lock(mutex_);
    plan_.clear();
    started_ = 0;
    uint64_t total = 0;
    plan_begin_ = UINT64_MAX;
    for (const Extent& extent : extents) {
      total += extent.size;
      plan_begin_ = std::min(plan_begin_, extent.offset);
      for (uint64_t done = 0; done < extent.size; done += kLongestRequest)
        plan_.push_back({extent.offset + done, std::min(kLongestRequest, extent.size - done)});
    }
    if (total < kShortestAhead) plan_.clear();
  }

  absl::StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const override {
    out = out.first(std::min(out.size(), object_.size - std::min(offset, object_.size)));
    const size_t size = out.size();
    {
      const std::lock_guard lock(mutex_);
      FollowPlan(offset);
      FollowStreak(offset, offset + size);
    }
    while (!out.empty()) {
      size_t count = cache_.Read(name_, offset, out);
      if (count == 0) {
        WS_ASSIGN_OR_RETURN(count, FetchNow(offset, out));
      }
      offset += count;
      out = out.subspan(count);
    }
    return size;
  }

 private:
  // Reads that follow one another. A segment's checksums make a second one.
  struct Streak {
    uint64_t begin = 0;
    uint64_t end = 0;
    uint64_t requested_to = 0;
  };

  // Returns 0 if another thread has got there first.
  absl::StatusOr<size_t> FetchNow(uint64_t offset, MutableBytes out) const {
    const std::optional<Extent> claimed = cache_.Claim(
        name_, object_.size, {offset, std::clamp(out.size(), kShortestRequest, kLongestRequest)});
    if (!claimed) return 0;
    absl::StatusOr<Buffer> contents =
        Fetch(downloads_.bucket_, cache_, object_, name_, *claimed, /*tries_once=*/false);
    if (absl::IsNotFound(contents.status())) return DataLoss("{} is missing", Quoted(object_.key));
    WS_RETURN_IF_ERROR(contents.status());
    const size_t count = claimed->offset == offset ? std::min(out.size(), contents->size()) : 0;
    CopyBytes(AsBytes(*contents).first(count), out.data());
    return count;
  }

  void FollowPlan(uint64_t offset) const {
    const auto near = plan_.begin() + std::min(plan_.size(), 2 * kMostPlannedAhead);
    const auto current = std::find_if(
        plan_.begin(), near, [&](const Extent& next) { return offset - next.offset < next.size; });
    if (current != near) {
      started_ -= std::min<size_t>(started_, current - plan_.begin());
      plan_.erase(plan_.begin(), current);
    }
    uint64_t ahead = 0;
    for (size_t i = 0; i < std::min(plan_.size(), kMostPlannedAhead) && ahead < furthest_; ++i) {
      ahead += plan_[i].size;
      if (i < started_) continue;
      if (!downloads_.FetchAhead(object_, name_, plan_[i])) break;
      ++started_;
    }
  }

  void FollowStreak(uint64_t begin, uint64_t end) const {
    auto streak = std::ranges::find_if(streaks_, [&](const Streak& known) {
      return known.begin <= begin && begin <= known.end + kShortestAhead;
    });
    if (streak == streaks_.end()) *--streak = {begin};
    std::rotate(streaks_.begin(), streak, streak + 1);
    auto& [first, last, requested_to] = streaks_.front();
    last = std::max(last, end);
    // A plan says where it stops, so only what led up to it hints at more.
    const uint64_t length = std::clamp(plan_begin_, first, last) - first;
    if (length < kShortestAhead || started_ < plan_.size()) return;
    const uint64_t window = std::min(2 * length, furthest_);
    const uint64_t step = std::clamp(window / 4, kShortestAhead, kLongestRequest);
    for (requested_to = std::max(requested_to, last);
         requested_to + step <= last + window && requested_to < object_.size &&
         downloads_.FetchAhead(object_, name_, {requested_to, step});) {
      requested_to += step;
    }
  }

  Downloads& downloads_;
  ObjectCache& cache_;
  const ObjectInfo object_;
  const std::string name_;
  const uint64_t furthest_;

  mutable std::mutex mutex_;
  mutable std::deque<Extent> plan_;
  mutable size_t started_ = 0;
  mutable uint64_t plan_begin_ = UINT64_MAX;
  mutable std::array<Streak, 4> streaks_;  // The latest first.
};

absl::StatusOr<std::unique_ptr<File>> Downloads::Open(const std::string& key) {
  std::optional<uint64_t> size = cache_.SizeOf(bucket_.url() + key);
  if (!size) {
    WS_ASSIGN_OR_RETURN(const ObjectInfo object, bucket_.Examine(key));
    size = object.size;
  }
  return Open(ObjectInfo{key, *size});
}

std::unique_ptr<File> Downloads::Open(ObjectInfo object) {
  return std::make_unique<Reader>(*this, std::move(object));
}

// A request that fails is left to the reader, which tries again and reports the error.
bool Downloads::FetchAhead(const ObjectInfo& object, const std::string& name, Extent wanted) {
  const std::lock_guard lock(mutex_);
  while (true) {
    const auto slot = std::ranges::find_if(slots_, [](const std::future<void>& request) {
      return !request.valid() ||
             request.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (slot == slots_.end()) return false;
    const std::optional<Extent> claimed = cache_.Claim(name, object.size, wanted);
    if (!claimed) return true;
    absl::Cleanup give_up = [&] { cache_.Fill(name, claimed->offset, {}); };
    *slot = std::async(std::launch::async, [this, object, name, claimed] {
      Fetch(bucket_, cache_, object, name, *claimed, /*tries_once=*/true).IgnoreError();
    });
    std::move(give_up).Cancel();
    const uint64_t end = claimed->offset + claimed->size;
    wanted = {end, wanted.offset + wanted.size - end};
  }
}

}  // namespace warmstore
