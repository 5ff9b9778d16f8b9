#include "server/process_memory.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace warmstore {

size_t AvailableBytes() {
  size_t bytes = sysconf(_SC_PHYS_PAGES) * getpagesize();
  // Each line is "ID:CONTROLLERS:PATH", and a limit on any group above counts too.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_1 = line.find(":memory:") != std::string::npos;
    if (!is_version_1 && !line.starts_with("0::")) continue;
    std::filesystem::path folder = is_version_1 ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
    for (const auto& part : std::filesystem::path(line.substr(line.find('/')))) {
      folder /= part.relative_path();
      std::ifstream file(folder / (is_version_1 ? "memory.limit_in_bytes" : "memory.max"));
      if (size_t limit = 0; file >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

size_t ResidentBytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

}  // namespace warmstore
