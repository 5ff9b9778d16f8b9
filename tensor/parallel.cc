#include "tensor/parallel.h"

#include <algorithm>
#include <thread>
#include <vector>

namespace warmstore {

void ParallelFor(size_t count, size_t grain, absl::FunctionRef<void(size_t, size_t)> work) {
  // Memory-bound work gains little from more.
  static const size_t cores = std::clamp(std::thread::hardware_concurrency(), 1U, 16U);
  const size_t parts = std::clamp<size_t>(count / grain, 1, cores);
  std::vector<std::jthread> threads;
  for (size_t part = 1; part < parts; ++part) {
    threads.emplace_back(work, count * part / parts, count * (part + 1) / parts);
  }
  work(0, count / parts);
}

}  // namespace warmstore
