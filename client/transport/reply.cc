#include "client/transport/reply.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "tensor/cache.h"
#include "wire/piece_reader.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

// A larger reply would leave the cache before the caller could read it.
constexpr size_t kLargestCachedReply = size_t{16} << 20;
constexpr size_t kLookAhead = 16;

}  // namespace

std::jthread Reply::Prefault() const {
  if (targets_.size() != 1 || expected_bytes_ <= kLargestCachedReply) return {};
  return std::jthread([rest = targets_[0].memory](const std::stop_token& stop) mutable {
    rest = rest.subspan(-reinterpret_cast<uintptr_t>(rest.data()) % getpagesize());
    while (!rest.empty() && !stop.stop_requested()) {
      const size_t size = std::min(rest.size(), kLargestCachedReply);
      madvise(rest.data(), size, MADV_POPULATE_WRITE);
      rest = rest.subspan(size);
    }
  });
}

size_t Reply::shareable_bytes() const {
  return std::ranges::any_of(targets_, &Target::growing) ? 0 : expected_bytes_;
}

absl::Status Reply::Take(const ParsedMessage& message) {
  TakeFields(message.fields);
  return Scatter(message);
}

void Reply::Reset() {
  fields_.clear();
  if (diverted_ != nullptr) diverted_->Resize(0);
}

void Reply::TakeFields(const std::string& fields) {
  std::string_view rest = fields;
  // Serializers write fields in the order of their numbers.
  if (const auto head = ConsumeFieldHead(rest);
      head && head->number == diverted_field_ && head->value <= rest.size()) {
    diverted_->Append(AsBytes(rest.substr(0, head->value)));
    fields_ += rest.substr(head->value);
  } else {
    fields_ += fields;
  }
}

absl::Status Reply::Scatter(const ParsedMessage& message) {
  const RunTable& runs = message.runs;
  PieceReader payload(message.payload);
  const UncachedCopier copier;
  const bool is_large = expected_bytes_ > kLargestCachedReply;
  for (size_t run = 0; run < runs.size(); ++run) {
    if (runs.target(run) >= targets_.size()) return Internal("the server sent an unasked result");
    Target& target = targets_[runs.target(run)];
    const uint64_t offset = runs.offsets[run];
    const uint64_t length = runs.length(run);
    if (offset > target.memory.size() || length > target.memory.size() - offset) {
      if (target.growing == nullptr || offset > UINT64_MAX / 4) {
        return Internal("the server sent bytes up to {} of a result of {}", offset + length,
                        target.memory.size());
      }
      target.growing->Resize(offset + length);
      target.memory = AsMutableBytes(*target.growing);
    }
    std::byte* place = target.memory.data() + offset;
    if (run + kLookAhead < runs.size() && runs.targets.size() == 1) {
      // A line that is overwritten past the cache must not be fetched, but a
      // neighbour's fetch still looks up their page.
      const uint64_t ahead =
          runs.offsets[run + kLookAhead] ^ (length < UncachedCopier::kShortest ? 0 : 2048);
      Prefetch(target.memory.data() + std::min(ahead, target.memory.size()));
    }
    payload.Take(length, [&](Bytes piece) {
      (is_large ? UncachedCopier::Copy : CopyBytes)(piece, place);
      place += piece.size();
    });
  }
  return absl::OkStatus();
}

}  // namespace warmstore
