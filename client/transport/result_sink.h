#pragma once

#include "tensor/cache.h"
#include "tensor/sinks.h"

namespace warmstore {

// Scatters runs into the caller's memory. The thread must hold an UncachedCopier.
class ResultSink final : public MemorySink {
 public:
  // How many runs before its copy each is expected.
  static constexpr size_t kLookAhead = 16;

  ResultSink(MutableBytes memory, bool bypasses_cache)
      : MemorySink(memory), bypasses_cache_(bypasses_cache) {}

  // A line that is overwritten past the cache must not be fetched, but a neighbour's fetch still
  // looks up their page.
  void Expect(uint64_t offset, uint64_t length) const {
    const auto fetch = [&](uint64_t at) {
      Prefetch(memory().data() + std::min(at, memory().size()));
    };
    if (length >= UncachedCopier::kShortest) return fetch(offset ^ 2048);
    fetch(offset);
    fetch(offset + length - 1);
  }

  void Copy(Bytes bytes, std::byte* place) const {
    (bypasses_cache_ ? UncachedCopier::Copy : CopyBytes)(bytes, place);
  }

  absl::Status Scatter(Bytes source, std::span<const Run> runs) override {
    for (size_t i = 0; i < runs.size(); ++i) {
      if (i + kLookAhead < runs.size())
        Expect(runs[i + kLookAhead].target, runs[i + kLookAhead].length);
      WS_ASSIGN_OR_RETURN(const MutableBytes room, Place(runs[i].target, runs[i].length));
      Copy(source.subspan(runs[i].source, room.size()), room.data());
    }
    return absl::OkStatus();
  }

 private:
  bool bypasses_cache_;
};

}  // namespace warmstore
