// An iterator's state is a snapshot, which only the server reads, and then a
// position, which the client counts. So taking a state needs no call.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace warmstore {

struct IteratorPosition {
  uint64_t deal_id = 0;
  uint64_t steps = 0;  // How many elements the rank has been handed.
  uint32_t rank = 0;
  uint32_t has_ended = 0;
  uint32_t snapshot_crc = 0;
  uint32_t own_crc = 0;
};

// Fills in both checksums.
std::string JoinState(std::string_view snapshot, IteratorPosition position);

// Each returns DATA_LOSS for bytes that fail their checksum.
absl::StatusOr<IteratorPosition> PositionAtEnd(std::string_view state);
absl::Status CheckSnapshot(std::string_view snapshot, const IteratorPosition& position);

// `state` must have a position.
inline std::string_view SnapshotOf(std::string_view state) {
  return state.substr(0, state.size() - sizeof(IteratorPosition));
}

// In a version, each rank's position and each snapshot is a tensor, so that a
// snapshot that ranks share is stored once.
std::string PositionPrefix(std::string_view iterator);
std::string SnapshotName(std::string_view iterator, const IteratorPosition& position);
absl::StatusOr<std::vector<std::pair<std::string, std::string_view>>> StoredParts(
    std::string_view iterator, std::string_view state);

}  // namespace warmstore
