// Tells the processor's caches what is coming.
#pragma once

#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "tensor/bytes.h"

namespace warmstore {

inline void Prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");  // GCC drops a call to a function that only prefetches.
}

// Copies to memory that will not be read soon, without first fetching what it
// overwrites. Other threads see the bytes once this object is gone.
class UncachedCopier {
 public:
  // A shorter copy goes through the cache.
  static constexpr size_t kShortest = 256;

#ifdef __SSE2__
  ~UncachedCopier() { _mm_sfence(); }
#endif

  static void Copy(Bytes source, std::byte* target) {
#ifdef __SSE2__
    constexpr size_t kLine = 64;
    if (source.size() >= kShortest) {
      size_t done = -reinterpret_cast<uintptr_t>(target) % kLine;
      CopyBytes(source.first(done), target);
      for (; source.size() - done >= kLine; done += kLine) {
#pragma GCC unroll 4
        for (size_t part = done; part < done + kLine; part += sizeof(__m128i)) {
          _mm_stream_si128(reinterpret_cast<__m128i*>(target + part),
                           _mm_loadu_si128(reinterpret_cast<const __m128i*>(&source[part])));
        }
      }
      source = source.subspan(done);
      target += done;
    }
#endif
    CopyBytes(source, target);
  }
};

}  // namespace warmstore
