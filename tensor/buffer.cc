#include "tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>

#include "tensor/memory_budget.h"

namespace warmstore {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

bool IsMapped(size_t capacity) { return capacity >= kHugePage; }

std::byte* Checked(void* memory) {
  if (memory == nullptr || memory == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(memory);
}

std::atomic<size_t> max_idle_bytes = size_t{96} << 20;

// Keeps a few freed mappings, because the first touch of fresh memory can cost
// more than the work that it is wanted for.
class IdleMappings {
 public:
  // The smallest with room for `size`. If there is none, all are released, so
  // that they do not add to the peak.
  MutableBytes Take(size_t size) {
    const std::lock_guard lock(mutex_);
    const auto fit = idle_.lower_bound(size);
    if (fit == idle_.end()) {
      for (const auto& [capacity, data] : std::exchange(idle_, {})) munmap(data, capacity);
      idle_bytes_ = 0;
      return {};
    }
    const auto node = idle_.extract(fit);
    idle_bytes_ -= node.key();
    return {node.mapped(), node.key()};
  }

  void Give(std::byte* data, size_t capacity) {
    if (const std::lock_guard lock(mutex_); idle_bytes_ + capacity <= max_idle_bytes) {
      idle_.emplace(capacity, data);
      idle_bytes_ += capacity;
      return;
    }
    munmap(data, capacity);
  }

 private:
  std::mutex mutex_;
  std::multimap<size_t, std::byte*> idle_;
  size_t idle_bytes_ = 0;
};

// Never destroyed, because a buffer may outlive main.
IdleMappings& Idle() {
  static IdleMappings& idle = *new IdleMappings;
  return idle;
}

// What each mapping is charged, kept here so that a small Buffer stays small.
class Charges {
 public:
  // That of a mapping, or else a new one.
  MemoryCharge Take(const std::byte* data) {
    const std::lock_guard lock(mutex_);
    const auto entry = by_mapping_.extract(data);
    return entry ? std::move(entry.mapped()) : MemoryCharge();
  }

  void Put(const std::byte* data, MemoryCharge charge) {
    const std::lock_guard lock(mutex_);
    by_mapping_.emplace(data, std::move(charge));
  }

 private:
  std::mutex mutex_;
  std::map<const std::byte*, MemoryCharge> by_mapping_;
};

Charges& TheCharges() {
  static Charges& charges = *new Charges;
  return charges;
}

void Release(std::byte* data, size_t capacity) {
  if (IsMapped(capacity)) {
    Idle().Give(data, capacity);
  } else {
    std::free(data);
  }
}

MutableBytes Map(size_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(Checked(data), size, MADV_HUGEPAGE);
  return {Checked(data), size};
}

}  // namespace

void LimitIdleBuffers(size_t bytes) { max_idle_bytes = std::min<size_t>(bytes, max_idle_bytes); }

Buffer::~Buffer() {
  if (IsMapped(capacity_)) TheCharges().Take(data_);
  Release(data_, capacity_);
}

void Buffer::Grow(size_t size) {
  // A mapping grows without a copy, and so in small steps, as all of it is charged.
  size_t capacity = std::max(size, capacity_ + capacity_ / (IsMapped(capacity_) ? 8 : 1));
  if (!IsMapped(capacity)) {
    data_ = Checked(std::realloc(data_, capacity));
    capacity_ = capacity;
    return;
  }
  // Linux aligns a mapping to huge pages when its length is a multiple of them.
  capacity = (capacity + kHugePage - 1) / kHugePage * kHugePage;
  MemoryCharge charge = TheCharges().Take(data_);
  charge.Set(capacity);
  MutableBytes room = Idle().Take(std::max(size, kHugePage));
  if (room.empty() && IsMapped(capacity_)) {
    room = {Checked(mremap(data_, capacity_, capacity, MREMAP_MAYMOVE)), capacity};
  } else {
    if (room.empty()) room = Map(capacity);
    CopyBytes({data_, size_}, room.data());
    Release(data_, capacity_);
  }
  data_ = room.data();
  capacity_ = room.size();
  charge.Set(capacity_);
  TheCharges().Put(data_, std::move(charge));
}

}  // namespace warmstore
