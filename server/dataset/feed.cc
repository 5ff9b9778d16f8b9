#include "server/dataset/feed.h"

#include <algorithm>

#include "wire/message_stream.h"

namespace warmstore {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kCheckInterval(100);
constexpr int kPortionsAhead = 8;

}  // namespace

// One run of a dealer. A rank that is behind its steps replaces it.
struct Feed::Production {
  struct Entry {
    std::shared_ptr<const Step> step;
    uint64_t bytes_before;
  };

  explicit Production(std::unique_ptr<Dealer> given)
      : dealer(std::move(given)), first(dealer->step()) {}
  ~Production() { dealer->pipeline().Cancel(); }

  uint64_t end() const { return first + entries.size(); }
  uint64_t BytesFrom(uint64_t step) const {
    return step >= end() ? 0 : bytes - entries[std::max(step, first) - first].bytes_before;
  }
  void DropBefore(uint64_t step) {
    for (; first < step && !entries.empty(); ++first) entries.pop_front();
  }

  std::unique_ptr<Dealer> dealer;
  std::deque<Entry> entries;
  uint64_t first;
  uint64_t bytes = 0;
  MemoryCharge memory;
  bool has_started = false;
  // The group was running before this feed, so a rank that is awaited may have finished.
  bool is_regained = false;
  std::optional<absl::Status> outcome;
  std::jthread thread;
};

Feed::Feed(stored::Deal deal, size_t window_bytes, bool has_replicas)
    : deal_(std::move(deal)),
      window_bytes_(window_bytes),
      has_replicas_(has_replicas),
      portion_bytes_(kMessageBytes * (deal_.split() == v1::SPLIT_NONE ? 1 : deal_.world_size())),
      readers_(deal_.world_size()) {}

Feed::~Feed() {
  std::unique_ptr<Production> ending;
  const std::lock_guard lock(mutex_);
  ending = std::move(production_);
  readers_changed_.notify_all();
}

absl::StatusOr<Feed::Seat> Feed::Join(uint32_t rank, uint64_t steps, std::unique_ptr<Dealer> dealer,
                                      bool reconnects) {
  std::unique_ptr<Production> replaced;  // Joined once the lock is released.
  std::unique_lock lock(mutex_);
  Reader& reader = readers_[rank];
  // A call that has just been cancelled takes a moment to leave.
  if (!reconnects && !readers_changed_.wait_for(lock, std::chrono::seconds(1), [&] {
        return reader.presence != Presence::kPresent;
      })) {
    return AlreadyExists(
        "rank {} has joined already; each process needs its own rank, and each launch its own "
        "group",
        rank);
  }
  reader = {Presence::kPresent, steps, reader.ticket + 1};
  for (Reader& other : readers_) {
    if (other.presence == Presence::kAwaited) other.next = std::min(other.next, steps);
  }
  const bool is_alone = std::ranges::count(readers_, Presence::kPresent, &Reader::presence) == 1;
  if (!production_ || steps < production_->first ||
      (is_alone && dealer->step() > production_->end()) ||
      (is_alone && !production_->outcome.value_or(absl::OkStatus()).ok())) {
    replaced = std::exchange(production_, std::make_unique<Production>(std::move(dealer)));
    production_->is_regained = replaced ? replaced->is_regained : reconnects;
    for (Reader& other : readers_) {
      if (other.presence == Presence::kAwaited) other.next = steps;
    }
    production_->thread = std::jthread(&Feed::Produce, this, std::ref(*production_));
  }
  FollowReaders();
  return Seat{rank, reader.ticket};
}

absl::Status Feed::AwaitStart(Proceed proceed) {
  std::unique_lock lock(mutex_);
  while (!production_->has_started) {
    if (production_->outcome) return *production_->outcome;
    WS_RETURN_IF_ERROR(proceed());
    steps_changed_.wait_for(lock, kCheckInterval);
  }
  return absl::OkStatus();
}

void Feed::Leave(Seat seat) {
  const std::lock_guard lock(mutex_);
  if (readers_[seat.rank].ticket != seat.ticket) return;
  readers_[seat.rank].presence = Presence::kGone;
  FollowReaders();
}

void Feed::Produce(Production& production) {
  absl::StatusOr<bool> has_more = true;
  if (absl::Status started = production.dealer->Start(); !started.ok())
    has_more = std::move(started);
  std::unique_lock lock(mutex_);
  production.has_started = has_more.ok();
  steps_changed_.notify_all();
  for (uint64_t announced_bytes = 0;
       has_more.value_or(false) && production_.get() == &production;) {
    if (!HasRoom()) {
      steps_changed_.notify_all();
      readers_changed_.wait(lock);
      continue;
    }
    lock.unlock();
    auto step = std::make_shared<Step>();
    has_more = production.dealer->Next(*step);
    lock.lock();
    if (!has_more.value_or(false)) break;
    const uint64_t bytes_before = std::exchange(production.bytes, production.bytes + step->bytes);
    production.entries.push_back({std::move(step), bytes_before});
    production.DropBefore(slowest_);
    if (production.entries.empty()) continue;
    if (std::exchange(is_starved_, false) || production.bytes - announced_bytes >= portion_bytes_) {
      announced_bytes = production.bytes;
      steps_changed_.notify_all();
    }
  }
  production.outcome = has_more.status();
  steps_changed_.notify_all();
}

// When memory is short, it holds no more than a message's worth, which each call has paid for.
bool Feed::HasRoom() {
  const uint64_t held = production_->BytesFrom(slowest_);
  if (held >= window_bytes_ || production_->BytesFrom(fastest_) >= kPortionsAhead * portion_bytes_)
    return false;
  MemoryCharge& memory = production_->memory;
  return held < kMessageBytes + memory.bytes() || memory.AddIfSpare(held - memory.bytes());
}

void Feed::FollowReaders() {
  slowest_ = UINT64_MAX;
  fastest_ = 0;
  for (const Reader& reader : readers_) {
    if (reader.presence == Presence::kGone) continue;
    slowest_ = std::min(slowest_, reader.next);
    fastest_ = std::max(fastest_, reader.next);
  }
  if (slowest_ == UINT64_MAX) slowest_ = 0;
  production_->DropBefore(slowest_);
  readers_changed_.notify_all();
}

absl::Status Feed::AwaitStep(std::unique_lock<std::mutex>& lock, Seat seat, double patience,
                             Proceed proceed) {
  const Reader& reader = readers_[seat.rank];
  auto held_since = Clock::now();
  for (uint64_t slowest = slowest_; reader.ticket == seat.ticket; slowest = slowest_) {
    if (reader.next < production_->end() || production_->outcome) return absl::OkStatus();
    WS_RETURN_IF_ERROR(proceed());
    if ((has_replicas_ || production_->is_regained) && !HasRoom()) {
      for (Reader& other : readers_) {
        if (other.presence == Presence::kAwaited) other.presence = Presence::kGone;
      }
      FollowReaders();
    }
    is_starved_ = true;
    steps_changed_.wait_for(lock, kCheckInterval);
    if (slowest != slowest_ || HasRoom()) {
      held_since = Clock::now();
      readers_changed_.notify_all();  // Memory may have come free.
    }
    if (std::chrono::duration<double>(Clock::now() - held_since).count() < patience) continue;
    const auto laggard = std::ranges::find_if(readers_, [&](const Reader& other) {
      return other.presence != Presence::kGone && other.next == slowest_;
    });
    return absl::DeadlineExceededError(fmt::format(
        "rank {} has waited {} seconds for rank {}, which {}; ranks can be {} MiB apart, or less "
        "when memory is short",
        seat.rank, patience, laggard - readers_.begin(),
        laggard->presence == Presence::kAwaited ? "has not joined" : "has stopped reading",
        window_bytes_ >> 20));
  }
  return absl::AbortedError("another call has taken this rank's place");
}

absl::StatusOr<Feed::Portion> Feed::Take(Seat seat, double patience, Proceed proceed) {
  std::unique_lock lock(mutex_);
  Reader& reader = readers_[seat.rank];
  WS_RETURN_IF_ERROR(AwaitStep(lock, seat, patience, proceed));
  // A message costs far more than a small element, so a moment's wait for more pays.
  const auto linger = std::chrono::milliseconds(std::min<size_t>(readers_.size(), 10));
  steps_changed_.wait_for(lock, linger, [&] {
    return production_->outcome || production_->BytesFrom(reader.next) >= portion_bytes_;
  });
  WS_RETURN_IF_ERROR(AwaitStep(lock, seat, patience, proceed));

  Portion portion;
  for (size_t bytes = 0; reader.next < production_->end() && bytes < portion_bytes_;
       ++reader.next) {
    bytes +=
        portion.steps.emplace_back(production_->entries[reader.next - production_->first].step)
            ->bytes;
  }
  if (portion.steps.empty()) WS_RETURN_IF_ERROR(*production_->outcome);
  portion.is_last = reader.next >= production_->end() && production_->outcome == absl::OkStatus();
  FollowReaders();
  return portion;
}

void Feed::ReportTimes(v1::IterateResponse& response) {
  constexpr int kMostStages = 1024;
  const std::lock_guard lock(mutex_);
  for (const pipeline::Stage& stage : production_->dealer->pipeline().stages()) {
    if (stage.elements == 0 && stage.nanoseconds == 0)
      continue;  // It has been fused, or never opened.
    if (response.times_size() == kMostStages) break;
    v1::StageTime& time = *response.add_times();
    time.set_stage(stage.name);
    time.set_elements(stage.elements);
    time.set_seconds(1e-9 * static_cast<double>(stage.nanoseconds));
  }
}

bool Feed::IsAwaitingRanks() {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(readers_, Presence::kAwaited, &Reader::presence) > 0;
}

}  // namespace warmstore
