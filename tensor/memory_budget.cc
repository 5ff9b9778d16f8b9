#include "tensor/memory_budget.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "tensor/errors.h"
#include "tensor/give_way.h"

namespace warmstore {
namespace {

thread_local MemoryAccount::Use* current_use = nullptr;

size_t Mebibytes(size_t bytes) { return (bytes + (size_t{1} << 20) - 1) >> 20; }

}  // namespace

size_t MemoryBudget::used() {
  const std::lock_guard lock(mutex_);
  return used_;
}

size_t MemoryBudget::num_waiting() {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

// Whether it is the youngest holder among waiters of which none could go on, even if all other work
// ended.
bool MemoryBudget::MustGiveWay(const MemoryAccount& account) const {
  size_t held = 0;
  size_t least_wanted = SIZE_MAX;
  for (const auto& [waiter, wanted] : waiting_) {
    if (waiter->held_ == 0) continue;
    if (waiter->birth_ > account.birth_) return false;
    held += waiter->held_;
    least_wanted = std::min(least_wanted, wanted);
  }
  return account.held_ > 0 && held + least_wanted > limit_;
}

MemoryAccount::Use::Use(std::shared_ptr<MemoryAccount> account, Proceed proceed)
    : account_(std::move(account)),
      proceed_(std::move(proceed)),
      outer_(std::exchange(current_use, this)) {}

MemoryAccount::Use::~Use() { current_use = outer_; }

MemoryAccount::MemoryAccount(MemoryBudget& budget) : budget_(budget) {
  const std::lock_guard lock(budget.mutex_);
  birth_ = ++budget.num_accounts_;
}

std::shared_ptr<MemoryAccount> MemoryAccount::Current() {
  return current_use == nullptr ? nullptr : current_use->account_;
}

void MemoryAccount::Take(size_t bytes) {
  std::unique_lock lock(budget_.mutex_);
  const auto shortage = [&](const std::string& why) {
    return MemoryRefused(
        ResourceExhausted("this needs at least {} MiB of the {} MiB that the server's "
                          "--memory-limit leaves for work{}",
                          Mebibytes(held_ + bytes), budget_.limit_ >> 20, why));
  };
  if (bytes > budget_.limit_ - held_) throw shortage("");
  const auto give_up = std::chrono::steady_clock::now() + MemoryBudget::kLongestWait;
  const absl::Cleanup stop_waiting = [&] { budget_.waiting_.erase(this); };
  while (bytes > budget_.limit_ - budget_.used_) {
    budget_.waiting_[this] = bytes;
    if (budget_.MustGiveWay(*this)) throw MemoryRefused(Unavailable("{}", kMustGiveWay));
    if (absl::Status status = current_use == nullptr ? absl::OkStatus() : current_use->proceed_();
        !status.ok())
      throw MemoryRefused(std::move(status));
    if (std::chrono::steady_clock::now() > give_up) {
      throw shortage(fmt::format(", of which other work still holds {} MiB after {} minutes",
                                 Mebibytes(budget_.used_ - held_),
                                 MemoryBudget::kLongestWait.count()));
    }
    budget_.freed_.wait_for(lock, std::chrono::milliseconds(50));
  }
  held_ += bytes;
  budget_.used_ += bytes;
}

bool MemoryAccount::TakeIfSpare(size_t bytes) {
  const std::lock_guard lock(budget_.mutex_);
  if (budget_.used_ + bytes > budget_.limit_ / 2) return false;
  held_ += bytes;
  budget_.used_ += bytes;
  return true;
}

void MemoryAccount::Give(size_t bytes) {
  if (bytes == 0) return;
  const std::lock_guard lock(budget_.mutex_);
  held_ -= bytes;
  budget_.used_ -= bytes;
  budget_.freed_.notify_all();
}

bool MemoryCharge::AddIfSpare(size_t bytes) {
  if (account_ && !account_->TakeIfSpare(bytes)) return false;
  bytes_ += bytes;
  return true;
}

void MemoryCharge::Set(size_t bytes) {
  if (account_) bytes > bytes_ ? account_->Take(bytes - bytes_) : account_->Give(bytes_ - bytes);
  bytes_ = bytes;
}

}  // namespace warmstore
