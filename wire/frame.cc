#include "wire/frame.h"

#include <algorithm>

#include "tensor/crc32c.h"
#include "wire/piece_reader.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

constexpr int kFrameField = 15;
enum FrameField : uint8_t { kTargets = 1, kOffsets = 2, kLengths = 3, kCrc32c = 4, kPayload = 5 };

// Keeps a frame's run table to the size of its payload.
constexpr size_t kMaxRuns = kMessageBytes / 16;
// Fewer bytes are summed again sooner than their checksum is joined.
constexpr size_t kLeastJoinedBytes = 4096;

uint32_t Checksum(std::span<const Bytes> payload, const RunTable& runs, uint32_t crc = 0) {
  for (const Bytes piece : payload) crc = Crc32c(piece, crc);
  for (const Bytes column : {AsBytes(runs.targets), AsBytes(runs.offsets), AsBytes(runs.lengths)}) {
    crc = Crc32c(column, crc);
  }
  return crc;
}

void CollapseIfUniform(std::vector<uint32_t>& column) {
  if (!column.empty() && std::equal(column.begin() + 1, column.end(), column.begin())) {
    column.resize(1);
  }
}

void AppendColumn(int number, Bytes column, std::string& out) {
  if (!column.empty()) AppendField(number, AsText(column), out);
}

absl::Status Malformed() { return InvalidArgument("the message is not valid protobuf"); }

// Takes the head of a field that must end with `stop` or more bytes remaining.
// The field's `bytes` are the head's own encoding, held in `scratch`.
absl::StatusOr<ProtoField> TakeFieldHead(PieceReader& reader, size_t stop, std::string& scratch) {
  constexpr size_t kLongestHead = 20;
  scratch.resize(std::min(kLongestHead, reader.remaining() - stop));
  PieceReader(reader).CopyTo(AsMutableBytes(scratch));
  std::string_view rest = scratch;
  std::optional<ProtoField> field = ConsumeFieldHead(rest);
  if (!field) return Malformed();
  field->bytes = {scratch.data(), scratch.size() - rest.size()};
  reader.Take(field->bytes.size(), [](Bytes) {});
  if (field->type == WireType::kDelimited && field->value > reader.remaining() - stop) {
    return Malformed();
  }
  return *field;
}

// A repeated field may come packed or one value at a time.
template <typename T>
absl::Status TakeColumn(const ProtoField& field, PieceReader& reader, std::vector<T>& column) {
  if (field.type != WireType::kDelimited) {
    column.push_back(static_cast<T>(field.value));
    return absl::OkStatus();
  }
  if (field.value % sizeof(T) != 0) return Malformed();
  column.resize(column.size() + field.value / sizeof(T));
  reader.CopyTo(AsMutableBytes(column).last(field.value));
  return absl::OkStatus();
}

absl::Status TakeFrame(PieceReader& reader, size_t size, ParsedMessage& parsed,
                       std::optional<uint32_t>& crc) {
  std::string scratch;
  for (const size_t stop = reader.remaining() - size; reader.remaining() > stop;) {
    WS_ASSIGN_OR_RETURN(const ProtoField field, TakeFieldHead(reader, stop, scratch));
    if (field.number == kTargets) {
      WS_RETURN_IF_ERROR(TakeColumn(field, reader, parsed.runs.targets));
    } else if (field.number == kOffsets) {
      WS_RETURN_IF_ERROR(TakeColumn(field, reader, parsed.runs.offsets));
    } else if (field.number == kLengths) {
      WS_RETURN_IF_ERROR(TakeColumn(field, reader, parsed.runs.lengths));
    } else if (field.number == kCrc32c && field.type == WireType::kFixed32) {
      crc = field.value;
    } else if (field.number == kPayload && field.type == WireType::kDelimited) {
      parsed.payload.clear();
      reader.Take(field.value, [&](Bytes piece) { parsed.payload.push_back(piece); });
    } else if (field.type == WireType::kDelimited) {
      reader.Take(field.value, [](Bytes) {});
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRunsFitPayload(const RunTable& runs, uint64_t payload_size) {
  if (runs.size() == 0 && runs.targets.empty() && runs.lengths.empty()) return absl::OkStatus();
  const auto covers = [&](const auto& column) {
    return column.size() == 1 || column.size() == runs.size();
  };
  if (covers(runs.targets) && covers(runs.lengths)) {
    uint64_t total = 0;
    for (size_t run = 0; run < runs.size(); ++run) total += runs.length(run);
    if (total == payload_size) return absl::OkStatus();
  }
  return InvalidArgument("a frame's runs do not match its payload");
}

}  // namespace

inline bool FrameWriter::HasRoomFor(size_t size) const {
  return payload_ && payload_size_ + size <= kMessageBytes && runs_.size() < kMaxRuns;
}

inline void FrameWriter::AddRun(uint64_t offset, size_t size) {
  if (runs_.size() > 0 && runs_.offsets.back() + runs_.lengths.back() == offset &&
      runs_.targets.back() == target_) {
    runs_.lengths.back() += size;
  } else {
    runs_.targets.push_back(target_);
    runs_.offsets.push_back(offset);
    runs_.lengths.push_back(size);
  }
}

absl::StatusOr<MutableBytes> FrameWriter::Extend(size_t size) {
  if (!HasRoomFor(size)) WS_RETURN_IF_ERROR(Flush());
  if (!payload_) payload_ = TakeBlock();
  payload_size_ += size;
  return MutableBytes(payload_->data() + payload_size_ - size, size);
}

absl::StatusOr<MutableBytes> FrameWriter::Place(uint64_t offset, size_t size) {
  WS_ASSIGN_OR_RETURN(const MutableBytes room, Extend(size));
  AddRun(offset, size);
  return room;
}

absl::Status FrameWriter::Scatter(Bytes source, std::span<const Run> runs) {
  for (const Run& run : runs) {
    if (!HasRoomFor(run.length)) [[unlikely]] {
      WS_RETURN_IF_ERROR(Flush());
      if (!payload_) payload_ = TakeBlock();
    }
    CopyBytes(source.subspan(run.source, run.length), payload_->data() + payload_size_);
    payload_size_ += run.length;
    AddRun(run.target, run.length);
  }
  return absl::OkStatus();
}

void FrameWriter::NoteChecksum(size_t size, uint32_t crc) {
  if (size < kLeastJoinedBytes) return;
  const Bytes before(payload_->data() + summed_size_, payload_size_ - size - summed_size_);
  crc_ = Crc32cOfBoth(Crc32c(before, crc_), crc, size);
  summed_size_ = payload_size_;
}

absl::Status FrameWriter::Flush() {
  if (payload_size_ == 0) return absl::OkStatus();
  CollapseIfUniform(runs_.targets);
  CollapseIfUniform(runs_.lengths);
  const Bytes payload(payload_->data(), payload_size_);

  std::string frame;
  AppendColumn(kTargets, AsBytes(runs_.targets), frame);
  AppendColumn(kOffsets, AsBytes(runs_.offsets), frame);
  AppendColumn(kLengths, AsBytes(runs_.lengths), frame);
  AppendTag(kCrc32c, WireType::kFixed32, frame);
  const Bytes unsummed = payload.subspan(std::exchange(summed_size_, 0));
  AppendLittleEndian(Checksum({&unsummed, 1}, runs_, std::exchange(crc_, 0)), frame);
  AppendDelimiter(kPayload, payload.size(), frame);

  std::string head;
  AppendDelimiter(kFrameField, frame.size() + payload.size(), head);
  head += frame;
  runs_.targets.clear();
  runs_.offsets.clear();
  runs_.lengths.clear();
  return stream_.Send({std::move(head), std::move(payload_), std::exchange(payload_size_, 0)});
}

absl::StatusOr<ParsedMessage> ParseMessage(IncomingMessage message) {
  ParsedMessage parsed{.owner = std::move(message.owner)};
  std::optional<uint32_t> crc;
  std::string scratch;
  for (PieceReader reader(message.pieces); reader.remaining() > 0;) {
    WS_ASSIGN_OR_RETURN(const ProtoField field, TakeFieldHead(reader, 0, scratch));
    const size_t size = field.type == WireType::kDelimited ? field.value : 0;
    if (field.number == kFrameField) {
      WS_RETURN_IF_ERROR(TakeFrame(reader, size, parsed, crc));
      continue;
    }
    parsed.fields.reserve(parsed.fields.size() + field.bytes.size() + size);
    parsed.fields += field.bytes;
    reader.Take(size, [&](Bytes piece) { parsed.fields += AsText(piece); });
  }
  if (crc && *crc != Checksum(parsed.payload, parsed.runs)) {
    return DataLoss("a frame fails its checksum: its bytes changed in transit");
  }
  WS_RETURN_IF_ERROR(CheckRunsFitPayload(parsed.runs, PieceReader(parsed.payload).remaining()));
  return parsed;
}

}  // namespace warmstore
