// One limit on the memory of all the work in a process.
//
// Work does not know its needs beforehand, so it pays as it grows. A thread that has
// an account pays for each large Buffer, and for other memory through a MemoryCharge.
// It waits while others hold what it needs. If those are waiting too, the youngest
// is told to start again.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <new>

#include "absl/status/status.h"

namespace warmstore {

// RESOURCE_EXHAUSTED, UNAVAILABLE to start again, or why the work is no longer wanted.
struct MemoryRefused : std::bad_alloc {
  explicit MemoryRefused(absl::Status cause) : status(std::move(cause)) {}

  absl::Status status;
};

class MemoryAccount;

// Thread-safe. It must outlive all that is charged to it.
class MemoryBudget {
 public:
  static constexpr std::chrono::minutes kLongestWait{5};

  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  size_t used();
  size_t num_waiting();

 private:
  friend class MemoryAccount;

  bool MustGiveWay(const MemoryAccount& account) const;

  const size_t limit_;
  std::mutex mutex_;
  std::condition_variable freed_;
  size_t used_ = 0;
  uint64_t num_accounts_ = 0;
  std::map<const MemoryAccount*, size_t> waiting_;  // With what each asks for.
};

// What one piece of work holds. Thread-safe.
class MemoryAccount {
 public:
  using Proceed = std::function<absl::Status()>;

  // While it lives, this thread's memory is charged to `account`, which may be null.
  // A wait ends when `proceed` fails.
  class Use {
   public:
    Use(std::shared_ptr<MemoryAccount> account, Proceed proceed);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    friend class MemoryAccount;

    std::shared_ptr<MemoryAccount> account_;
    Proceed proceed_;
    Use* outer_;
  };

  explicit MemoryAccount(MemoryBudget& budget);
  // This thread's, or null.
  static std::shared_ptr<MemoryAccount> Current();

  // Throws MemoryRefused.
  void Take(size_t bytes);
  // Takes it only if half of the budget would stay free.
  bool TakeIfSpare(size_t bytes);
  void Give(size_t bytes);

 private:
  friend class MemoryBudget;

  MemoryBudget& budget_;
  uint64_t birth_;
  size_t held_ = 0;
};

// Some memory, charged to the account of the thread that makes this. For one thread at a time.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(MemoryCharge&& other) noexcept
      : account_(std::move(other.account_)), bytes_(other.bytes_) {}
  ~MemoryCharge() {
    if (account_) account_->Give(bytes_);
  }

  size_t bytes() const { return bytes_; }
  // Throws MemoryRefused.
  void Set(size_t bytes);
  // For memory that is only of help. See TakeIfSpare.
  bool AddIfSpare(size_t bytes);

 private:
  std::shared_ptr<MemoryAccount> account_ = MemoryAccount::Current();
  size_t bytes_ = 0;
};

// How much memory that Buffers have freed may be kept for the next ones.
void LimitIdleBuffers(size_t bytes);

}  // namespace warmstore
