#include "pipeline/iterator.h"

#include <ctime>

#include "pipeline/function.h"

namespace warmstore::pipeline {
namespace {

// Charges a stage for the time that this lives, less that of the timers within it.
// The exact clock costs more than many stages do, so it only times a pipeline's first elements.
// The coarse one then charges each of its ticks to the stage that is running.
class StageTimer {
 public:
  explicit StageTimer(Stage& stage)
      : stage_(stage),
        outer_(std::exchange(innermost, this)),
        clock_(outer_ != nullptr                 ? outer_->clock_
               : stage.elements < kExactElements ? CLOCK_MONOTONIC
                                                 : CLOCK_MONOTONIC_COARSE) {}
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer() {
    const int64_t spent = Now() - start_;
    if (spent != spent_within_)
      stage_.nanoseconds.fetch_add(spent - spent_within_, std::memory_order_relaxed);
    if (outer_ != nullptr) outer_->spent_within_ += spent;
    innermost = outer_;
  }

 private:
  static constexpr int64_t kExactElements = 16;
  static inline thread_local StageTimer* innermost = nullptr;

  int64_t Now() const {
    timespec time{};
    clock_gettime(clock_, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  }

  Stage& stage_;
  StageTimer* outer_;
  clockid_t clock_;
  int64_t start_ = Now();
  int64_t spent_within_ = 0;
};

}  // namespace

void Run::PayFor(size_t bytes) {
  constexpr size_t kInstalment = size_t{1} << 20;
  const std::lock_guard lock(charge_mutex);
  const MemoryAccount::Use use(nullptr, [&] {
    return is_cancelled ? Cancelled("the iterator was closed") : absl::OkStatus();
  });
  try {
    charge.Set(std::max(charge.bytes(), bytes + kInstalment));
  } catch (const MemoryRefused& refusal) {
    Fail(refusal.status);
  }
  paid_bytes = charge.bytes();
}

void Holding::Add(size_t bytes) {
  bytes_ += bytes;
  if (saved_ == kUnsaved) run_->unsaved_bytes += bytes;
  const size_t total = run_->buffered_bytes += bytes;
  if (total > run_->max_buffered_bytes) {
    Fail(ResourceExhausted(
        "the pipeline's buffers would pass their limit of {} bytes; make this one "
        "smaller, or raise the server's --iterator-memory",
        run_->max_buffered_bytes));
  }
  if (total > run_->paid_bytes.load(std::memory_order_relaxed)) run_->PayFor(total);
}

void Holding::Release(size_t bytes) {
  if (bytes == 0) return;
  bytes_ -= bytes;
  run_->buffered_bytes -= bytes;
  if (saved_ == kUnsaved) run_->unsaved_bytes -= bytes;
}

bool Iterator::Next(Element& out) {
  if (!state_) return false;
  state_->context.run->CheckNotCancelled();
  Stage& stage = state_->dataset->stage;
  const bool has_next = stage.Blamed([&] {
    const StageTimer timer(stage);
    return state_->Next(out);
  });
  if (has_next) {
    stage.elements.fetch_add(1, std::memory_order_relaxed);
  } else {
    state_.reset();
  }
  return has_next;
}

}  // namespace warmstore::pipeline
