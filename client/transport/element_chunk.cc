#include "client/transport/element_chunk.h"

#include "wire/element_layout.h"
#include "wire/frame.h"
#include "wire/piece_reader.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

enum ResponseField : uint8_t {
  kLayout = 1,
  kNumElements = 2,
  kByteSize = 3,
  kDescription = 4,
  kTimes = 5,
  kGlobalRows = 6,
  kIsSnapshot = 7,
  kIsLast = 8,
  kStart = 9,
};
enum StartField : uint8_t { kDealId = 1, kSteps = 2, kRank = 3 };

absl::Status Malformed() { return Internal("the server's elements are malformed"); }

std::vector<int64_t> Unpacked(std::string_view packed) {
  std::vector<int64_t> values(packed.size() / sizeof(int64_t));
  CopyBytes(AsBytes(packed).first(AsBytes(values).size()), AsMutableBytes(values).data());
  return values;
}

absl::Status TakeField(const ProtoField& field, ElementChunk& chunk) {
  if (field.number == kLayout) chunk.layout = Unpacked(field.bytes);
  if (field.number == kNumElements) chunk.num_elements = field.value;
  if (field.number == kByteSize) chunk.bytes.Resize(field.value);
  if (field.number == kGlobalRows) chunk.global_rows = Unpacked(field.bytes);
  chunk.is_snapshot |= field.number == kIsSnapshot;
  chunk.is_last |= field.number == kIsLast;
  if (field.number == kDescription || field.number == kTimes || field.number == kStart) {
    AppendField(field.number, field.bytes, field.number == kTimes ? chunk.times : chunk.others);
  }
  if (field.number != kStart) return absl::OkStatus();
  IteratorPosition& start = chunk.start.emplace();
  return ForEachField(field.bytes, [&](const ProtoField& part) {
    if (part.number == kDealId) start.deal_id = part.value;
    if (part.number == kSteps) start.steps = part.value;
    if (part.number == kRank) start.rank = part.value;
    return absl::OkStatus();
  });
}

absl::Status FindArrays(ElementChunk& chunk) {
  Bytes rest = AsBytes(chunk.bytes);
  for (std::span<const int64_t> layout = chunk.layout; !layout.empty();) {
    if (layout.size() < 2) return Malformed();
    const auto size = static_cast<size_t>(layout[0]);
    const auto rank = static_cast<size_t>(layout[1]);
    if (size > rest.size() || rank > layout.size() - 2) return Malformed();
    chunk.arrays.push_back({layout.subspan(2, rank), rest.first(size)});
    rest = rest.subspan(std::min(rest.size(), size + PaddingAfter(size)));
    layout = layout.subspan(2 + rank);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<ElementChunk>> ElementChunk::Receive(ClientStream& stream) {
  auto chunk = std::make_shared<ElementChunk>();
  size_t filled = 0;
  do {
    std::optional<IncomingMessage> message = stream.Receive();
    if (!message) return nullptr;
    WS_ASSIGN_OR_RETURN(const ParsedMessage parsed, ParseMessage(*std::move(message)));
    WS_RETURN_IF_ERROR(ForEachField(
        parsed.fields, [&](const ProtoField& field) { return TakeField(field, *chunk); }));
    PieceReader payload(parsed.payload);
    const size_t size = payload.remaining();
    if (filled + size > chunk->bytes.size()) return Malformed();
    payload.CopyTo(
        AsMutableBytes(chunk->bytes).subspan(std::exchange(filled, filled + size), size));
  } while (filled < chunk->bytes.size());
  WS_RETURN_IF_ERROR(FindArrays(*chunk));
  return chunk;
}

}  // namespace warmstore
