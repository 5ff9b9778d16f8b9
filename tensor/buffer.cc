#include "tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace warmstore {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

bool IsMapped(size_t capacity) { return capacity >= kHugePage; }

std::byte* Checked(void* memory) {
  if (memory == nullptr || memory == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(memory);
}

}  // namespace

Buffer::~Buffer() {
  if (IsMapped(capacity_)) {
    munmap(data_, capacity_);
  } else {
    std::free(data_);
  }
}

void Buffer::Grow(size_t size) {
  size_t capacity = std::max(size, 2 * capacity_);
  if (!IsMapped(capacity)) {
    data_ = Checked(std::realloc(data_, capacity));
    capacity_ = capacity;
    return;
  }
  // Linux aligns a mapping to huge pages when its length is a multiple of them.
  capacity = (capacity + kHugePage - 1) / kHugePage * kHugePage;
  if (IsMapped(capacity_)) {
    data_ = Checked(mremap(data_, capacity_, capacity, MREMAP_MAYMOVE));
  } else {
    std::byte* mapped = Checked(
        mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    madvise(mapped, capacity, MADV_HUGEPAGE);
    CopyBytes({data_, size_}, mapped);
    std::free(std::exchange(data_, mapped));
  }
  capacity_ = capacity;
}

}  // namespace warmstore
