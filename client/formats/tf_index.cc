#include "client/formats/tf_index.h"

#include "client/formats/tf_table.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

// Field numbers, from TensorFlow's tensor_bundle.proto and the files that it imports.
enum HeaderField { kNumShards = 1, kEndianness = 2, kVersion = 3 };
enum VersionField { kProducer = 1, kMinConsumer = 2 };
enum EntryField { kDType = 1, kShape, kShardId, kOffset, kSize, kCrc, kSlices };
enum ShapeField { kDim = 2, kUnknownRank = 3 };
enum DimField { kDimSize = 1 };
enum SliceField { kExtent = 1 };
enum ExtentField { kStart = 1, kLength = 2 };

absl::StatusOr<int64_t> NumberIn(std::string_view message, int number, int64_t if_absent = 0) {
  int64_t value = if_absent;
  WS_RETURN_IF_ERROR(ForEachField(message, [&](const ProtoField& field) {
    if (field.number == number) value = static_cast<int64_t>(field.value);
    return absl::OkStatus();
  }));
  return value;
}

absl::Status ParseHeader(std::string_view message, TfIndex& index) {
  return ForEachField(message, [&](const ProtoField& field) -> absl::Status {
    if (field.number == kNumShards) index.num_shards = field.value;
    if (field.number == kEndianness && field.value != 0) {
      return Unimplemented(
          "the checkpoint is big-endian. Convert it to safetensors on a machine of the kind that "
          "wrote it");
    }
    if (field.number == kVersion) {
      WS_ASSIGN_OR_RETURN(const int64_t version, NumberIn(field.bytes, kMinConsumer));
      if (version > 1) {
        return Unimplemented("the checkpoint needs a reader of version {}, and this one is 1",
                             version);
      }
    }
    return absl::OkStatus();
  });
}

absl::Status ParseShape(std::string_view message, Shape& shape) {
  return ForEachField(message, [&](const ProtoField& field) -> absl::Status {
    if (field.number == kUnknownRank && field.value != 0) return DataLoss("its rank is unknown");
    if (field.number == kDim) {
      WS_ASSIGN_OR_RETURN(shape.emplace_back(), NumberIn(field.bytes, kDimSize));
    }
    return absl::OkStatus();
  });
}

absl::Status ParseSlice(std::string_view message, Box& box) {
  return ForEachField(message, [&](const ProtoField& field) -> absl::Status {
    if (field.number == kExtent) {
      WS_ASSIGN_OR_RETURN(box.start.emplace_back(), NumberIn(field.bytes, kStart));
      WS_ASSIGN_OR_RETURN(box.size.emplace_back(), NumberIn(field.bytes, kLength, kTfWholeAxis));
    }
    return absl::OkStatus();
  });
}

absl::Status ParseEntry(std::string_view message, TfEntry& entry) {
  return ForEachField(message, [&](const ProtoField& field) {
    if (field.number == kShape) return ParseShape(field.bytes, entry.shape);
    if (field.number == kSlices) return ParseSlice(field.bytes, entry.slices.emplace_back());
    if (field.number == kDType) entry.dtype = static_cast<int>(field.value);
    if (field.number == kShardId) entry.shard = field.value;
    if (field.number == kOffset) entry.offset = field.value;
    if (field.number == kSize) entry.size = field.value;
    if (field.number == kCrc) entry.masked_crc = static_cast<uint32_t>(field.value);
    return absl::OkStatus();
  });
}

// Leaves out a zero, as protobuf does.
std::string EncodeNumber(int number, uint64_t value) {
  return value == 0 ? "" : EncodeField(number, value);
}

std::string EncodeEntry(const TfEntry& entry) {
  std::string dims;
  for (const int64_t size : entry.shape) dims += EncodeField(kDim, EncodeNumber(kDimSize, size));
  std::string message = EncodeNumber(kDType, entry.dtype) + EncodeField(kShape, dims) +
                        EncodeNumber(kShardId, entry.shard) + EncodeNumber(kOffset, entry.offset) +
                        EncodeNumber(kSize, entry.size);
  AppendTag(kCrc, WireType::kFixed32, message);
  AppendLittleEndian(entry.masked_crc, message);
  return message;
}

// TensorFlow's ordered code: big-endian, with as many leading ones as there are
// bytes. A negative number is the complement of the code of its complement.
void AppendOrdered(int64_t value, std::string& key) {
  const uint64_t magnitude = value < 0 ? ~value : value;
  const int length = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  for (int i = 0; i < length; ++i) {
    const int shift = 8 * (length - 1 - i);
    const int ones = std::clamp(length - 8 * i, 0, 8);
    const uint64_t byte = (shift < 64 ? magnitude >> shift : 0) | (0xff00U >> ones);
    key += static_cast<char>(value < 0 ? ~byte : byte);
  }
}

}  // namespace

absl::StatusOr<TfIndex> ReadTfIndex(const InputFile& file) {
  TfIndex index;
  bool has_header = false;
  WS_RETURN_IF_ERROR(ForEachTableRow(file, [&](std::string_view key, std::string_view value) {
    if (key.empty()) {
      has_header = true;
      return ParseHeader(value, index);
    }
    auto& entries = key.front() == '\0' ? index.slices : index.tensors;
    const auto [entry, is_new] = entries.try_emplace(std::string(key));
    if (!is_new) return DataLoss("{} is listed twice", Quoted(key));
    const absl::Status status = ParseEntry(value, entry->second);
    return status.ok() ? status : Annotate(status, "entry " + Quoted(key));
  }));
  if (!has_header) return DataLoss("the table has no header, so it is not a checkpoint's index");
  return index;
}

absl::Status WriteTfIndex(const TfIndex& index, ByteSink& sink) {
  std::map<std::string, std::string> rows;
  rows[""] = EncodeNumber(kNumShards, index.num_shards) +
             EncodeField(kVersion, EncodeNumber(kProducer, 1));
  for (const auto& [name, entry] : index.tensors) rows[name] = EncodeEntry(entry);
  return WriteTable(rows, sink);
}

std::string TfSliceKey(std::string_view name, const Box& slice) {
  std::string key(1, '\0');
  for (const char byte : name) {
    key += byte;
    if (byte == '\0' || byte == '\xff') key += static_cast<char>(~byte);
  }
  key += {'\0', '\1'};
  // The rank is unsigned: a count of bytes, then those bytes.
  key += slice.rank() == 0 ? '\0' : '\1';
  if (slice.rank() != 0) key += static_cast<char>(slice.rank());
  for (size_t axis = 0; axis < slice.rank(); ++axis) {
    AppendOrdered(slice.start[axis], key);
    AppendOrdered(slice.size[axis], key);
  }
  return key;
}

}  // namespace warmstore
