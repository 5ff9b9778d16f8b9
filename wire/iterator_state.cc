#include "wire/iterator_state.h"

#include "tensor/crc32c.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

// Masked, as all strings that end in their own plain CRC have one CRC, and would be taken as equal.
uint32_t OwnCrc(const IteratorPosition& position) {
  const Bytes bytes = std::as_bytes(std::span(&position, 1));
  return MaskTfCrc(Crc32c(bytes.first(offsetof(IteratorPosition, own_crc))));
}

absl::Status Damaged() { return DataLoss("the iterator's state is damaged, or is no state"); }

}  // namespace

std::string JoinState(std::string_view snapshot, IteratorPosition position) {
  position.snapshot_crc = Crc32c(AsBytes(snapshot));
  position.own_crc = OwnCrc(position);
  std::string state;
  state.reserve(snapshot.size() + sizeof position);
  AppendLittleEndian(position, state.append(snapshot));
  return state;
}

absl::StatusOr<IteratorPosition> PositionAtEnd(std::string_view state) {
  if (state.size() < sizeof(IteratorPosition)) return Damaged();
  const auto position = LoadUnaligned<IteratorPosition>(&state[SnapshotOf(state).size()]);
  if (position.own_crc != OwnCrc(position)) return Damaged();
  return position;
}

absl::Status CheckSnapshot(std::string_view snapshot, const IteratorPosition& position) {
  return Crc32c(AsBytes(snapshot)) == position.snapshot_crc ? absl::OkStatus() : Damaged();
}

std::string PositionPrefix(std::string_view iterator) { return fmt::format("{}/rank-", iterator); }

std::string SnapshotName(std::string_view iterator, const IteratorPosition& position) {
  return fmt::format("{}/snapshot-{:08x}", iterator, position.snapshot_crc);
}

absl::StatusOr<std::vector<std::pair<std::string, std::string_view>>> StoredParts(
    std::string_view iterator, std::string_view state) {
  if (iterator.find('/') != std::string_view::npos)
    return InvalidArgument("an iterator's name cannot hold a slash");
  WS_ASSIGN_OR_RETURN(const IteratorPosition position, PositionAtEnd(state));
  const std::string_view snapshot = SnapshotOf(state);
  WS_RETURN_IF_ERROR(CheckSnapshot(snapshot, position));
  return std::vector<std::pair<std::string, std::string_view>>{
      {PositionPrefix(iterator) + std::to_string(position.rank), state.substr(snapshot.size())},
      {SnapshotName(iterator, position), snapshot}};
}

}  // namespace warmstore
