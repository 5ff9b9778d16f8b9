// The bulk frame, warmstore.v1.Frame, written and read without copying its
// payload through protobuf.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tensor/sinks.h"
#include "wire/message_stream.h"

namespace warmstore {

// A read that is spread over replicas deals its bytes out in runs of this length.
inline constexpr uint64_t kStripeRunBytes = uint64_t{256} << 20;

// Says where the runs of a payload belong. All empty in a request.
struct RunTable {
  size_t size() const { return offsets.size(); }
  uint32_t target(size_t run) const { return targets[targets.size() == 1 ? 0 : run]; }
  uint32_t length(size_t run) const { return lengths[lengths.size() == 1 ? 0 : run]; }

  std::vector<uint32_t> targets;
  std::vector<uint64_t> offsets;
  std::vector<uint32_t> lengths;
};

// Packs bytes into frames, and sends each when it is full. Use it as one kind
// of sink only: a ByteSink for bytes in order, a RunSink for bytes in any.
class FrameWriter final : public ByteSink, public RunSink {
 public:
  explicit FrameWriter(MessageStream& stream) : stream_(stream) {}

  absl::StatusOr<MutableBytes> Extend(size_t size) override;
  absl::StatusOr<MutableBytes> Place(uint64_t offset, size_t size) override;
  absl::Status Scatter(Bytes source, std::span<const Run> runs) override;
  void NoteChecksum(size_t size, uint32_t crc) override;

  // Chooses the result that later runs belong to. It starts as 0.
  void SetTarget(uint32_t target) { target_ = target; }
  uint32_t target() const { return target_; }

  // Sends what is left, if anything.
  absl::Status Flush();

 private:
  bool HasRoomFor(size_t size) const;
  void AddRun(uint64_t offset, size_t size);

  MessageStream& stream_;
  uint32_t target_ = 0;
  RunTable runs_;
  PooledBlock payload_;
  size_t payload_size_ = 0;
  size_t summed_size_ = 0;  // How much of the payload crc_ covers.
  uint32_t crc_ = 0;
};

// A received message, split into its frame and everything else.
struct ParsedMessage {
  std::string fields;  // Serialized, without the frame.
  RunTable runs;
  std::vector<Bytes> payload;
  std::shared_ptr<void> owner;  // Keeps the payload alive.
};

// Returns INVALID_ARGUMENT if the message is malformed, and DATA_LOSS if its
// frame fails its checksum.
absl::StatusOr<ParsedMessage> ParseMessage(IncomingMessage message);

}  // namespace warmstore
