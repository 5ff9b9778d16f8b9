#include "client/transport/reply.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "wire/piece_reader.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

// A larger reply would leave the cache before the caller could read it.
constexpr size_t kLargestCachedReply = size_t{16} << 20;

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

size_t Reply::CountShareableBytes() const {
  std::vector<std::pair<std::byte*, size_t>> places;
  for (const Target& target : targets_) {
    if (target.growing != nullptr) return 0;
    if (!target.memory.empty()) places.emplace_back(target.memory.data(), target.memory.size());
  }
  std::ranges::sort(places);
  const auto overlap = [](const auto& a, const auto& b) { return a.first + a.second > b.first; };
  return std::ranges::adjacent_find(places, overlap) == places.end() ? expected_bytes_ : 0;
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

absl::StatusOr<ResultSink> Reply::SinkFor(size_t target) const {
  if (target >= targets_.size()) return Internal("the server sent an unasked result");
  return ResultSink(targets_[target].memory, expected_bytes_ > kLargestCachedReply);
}

absl::Status Reply::Scatter(const ParsedMessage& message) {
  const RunTable& runs = message.runs;
  PieceReader payload(message.payload);
  const UncachedCopier fence;
  for (size_t run = 0; run < runs.size();) {
    const uint32_t index = runs.target(run);
    size_t end = runs.targets.size() == 1 ? runs.size() : run + 1;
    while (end < runs.size() && runs.target(end) == index) ++end;
    if (index < targets_.size() && targets_[index].growing != nullptr) {
      Target& target = targets_[index];
      uint64_t size = target.memory.size();
      for (size_t i = run; i < end; ++i) size = std::max(size, runs.offsets[i] + runs.length(i));
      if (size > UINT64_MAX / 4) return Internal("the server sent bytes up to {}", size);
      target.growing->Resize(size);
      target.memory = AsMutableBytes(*target.growing);
    }
    WS_ASSIGN_OR_RETURN(ResultSink sink, SinkFor(index));
    for (; run < end; ++run) {
      if (const size_t ahead = run + ResultSink::kLookAhead; ahead < end)
        sink.Expect(runs.offsets[ahead], runs.length(ahead));
      WS_ASSIGN_OR_RETURN(MutableBytes room, sink.Place(runs.offsets[run], runs.length(run)));
      payload.Take(room.size(), [&](Bytes piece) {
        sink.Copy(piece, room.data());
        room = room.subspan(piece.size());
      });
    }
  }
  return absl::OkStatus();
}

}  // namespace warmstore
