#include "server/process_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace warmstore {

size_t AvailableBytes() {
  size_t bytes = sysconf(_SC_PHYS_PAGES) * getpagesize();
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

size_t ResidentBytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

}  // namespace warmstore
