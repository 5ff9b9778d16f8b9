#pragma once

#include <span>
#include <utility>

#include "tensor/bytes.h"

namespace warmstore {

// Growable, uninitialised memory. A large buffer is mapped on huge pages, which
// makes its first touch several times faster, and grows without being copied.
// Throws std::bad_alloc like any container.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) { Resize(size); }
  Buffer(Buffer&& other) noexcept { Swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Swap(other);
    return *this;
  }
  ~Buffer();

  std::byte* data() { return data_; }
  const std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  template <typename T>
  std::span<T> As() {
    return {reinterpret_cast<T*>(data_), size_ / sizeof(T)};
  }
  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(data_), size_ / sizeof(T)};
  }

  // Keeps the contents, which may move.
  void Resize(size_t size) {
    if (size > capacity_) Grow(size);
    size_ = size;
  }

  void Append(Bytes bytes) {
    Resize(size_ + bytes.size());
    CopyBytes(bytes, data_ + size_ - bytes.size());
  }

 private:
  void Grow(size_t size);
  void Swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace warmstore
