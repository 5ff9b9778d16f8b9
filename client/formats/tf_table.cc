#include "client/formats/tf_table.h"

#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/options.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <algorithm>

#include "tensor/crc32c.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

// The footer holds the handles (offset and size) of two blocks, padding, and the magic number.
constexpr size_t kFooterBytes = 48;
constexpr uint64_t kMagic = 0xdb4775248b80fb57;
// After each block come its compression type and its CRC.
constexpr size_t kTrailerBytes = 5;

// A file, followed by `tail`.
class TableBytes final : public leveldb::RandomAccessFile {
 public:
  TableBytes(const InputFile& file, std::string tail) : file_(file), tail_(std::move(tail)) {}

  uint64_t size() const { return file_.size() + tail_.size(); }

  leveldb::Status Read(uint64_t offset, size_t size, leveldb::Slice* result,
                       char* scratch) const override {
    if (offset >= file_.size()) {
      *result = {scratch, tail_.copy(scratch, size, std::min(offset - file_.size(), tail_.size()))};
      return {};
    }
    *result = {scratch, size};
    const absl::Status status =
        file_.ReadAt(offset, std::as_writable_bytes(std::span(scratch, size)));
    return status.ok() ? leveldb::Status() : leveldb::Status::IOError(MessageOf(status));
  }

 private:
  const InputFile& file_;
  std::string tail_;
};

// Keeps the sink's first error to itself, because LevelDB's status would lose the code.
class TableSink final : public leveldb::WritableFile {
 public:
  explicit TableSink(ByteSink& sink) : sink_(sink) {}

  const absl::Status& status() const { return status_; }

  leveldb::Status Append(const leveldb::Slice& bytes) override {
    if (status_.ok()) status_ = sink_.Append(AsBytes(bytes));
    return {};
  }
  leveldb::Status Close() override { return {}; }
  leveldb::Status Flush() override { return {}; }
  leveldb::Status Sync() override { return {}; }

 private:
  ByteSink& sink_;
  absl::Status status_;
};

absl::Status FromLevelDb(const leveldb::Status& status) {
  return status.ok() ? absl::OkStatus() : DataLoss("the table is damaged ({})", status.ToString());
}

absl::Status Scan(TableBytes bytes, TableVisitor visit) {
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  WS_RETURN_IF_ERROR(FromLevelDb(leveldb::Table::Open(options, &bytes, bytes.size(), &opened)));
  const std::unique_ptr<leveldb::Table> table(opened);

  leveldb::ReadOptions read_options;
  read_options.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> row(table->NewIterator(read_options));
  // The iterator steps over a bad block, and only its status tells.
  for (row->SeekToFirst(); row->Valid() && row->status().ok(); row->Next()) {
    WS_RETURN_IF_ERROR(
        visit({row->key().data(), row->key().size()}, {row->value().data(), row->value().size()}));
  }
  return FromLevelDb(row->status());
}

// LevelDB allocates the sizes that a handle and a compressed block state before it checks them.
absl::Status CheckBlockSize(const InputFile& file, std::string_view handle) {
  const uint64_t offset = ConsumeVarint(handle).value_or(UINT64_MAX);
  const uint64_t size = ConsumeVarint(handle).value_or(UINT64_MAX);
  const uint64_t end = file.size() - kFooterBytes;
  if (offset > end || size > end || offset + size + kTrailerBytes > end) {
    return DataLoss("the table is damaged (a block lies outside the file)");
  }
  std::byte compression{};
  WS_RETURN_IF_ERROR(file.ReadAt(offset + size, {&compression, 1}));
  if (compression == std::byte{0}) return absl::OkStatus();

  // Snappy begins with the expanded size, and makes at most 64 bytes of 3.
  std::string start(kTrailerBytes, '\0');
  WS_RETURN_IF_ERROR(file.ReadAt(offset, AsMutableBytes(start)));
  std::string_view varint = start;
  if (ConsumeVarint(varint).value_or(UINT64_MAX) <= 22 * size) return absl::OkStatus();
  return DataLoss("the table is damaged (a compressed block states an impossible size)");
}

// Gives the handle of the index block, whose rows hold the handles of all other blocks.
absl::StatusOr<std::string> ReadFooter(const InputFile& file) {
  std::string footer(kFooterBytes, '\0');
  if (file.size() >= kFooterBytes) {
    WS_RETURN_IF_ERROR(file.ReadAt(file.size() - kFooterBytes, AsMutableBytes(footer)));
  }
  if (LoadUnaligned<uint64_t>(&footer[kFooterBytes - sizeof kMagic]) != kMagic) {
    return DataLoss("the file is cut off, or is not a TensorFlow table");
  }
  std::string_view handles = std::string_view(footer).substr(0, kFooterBytes - sizeof kMagic);
  if (!ConsumeVarint(handles) || !ConsumeVarint(handles)) {
    return DataLoss("the table is damaged (its footer is malformed)");
  }
  return std::string(handles);
}

// LevelDB does not show a table's index block. Put after the file, this makes
// a table whose only data block is that index block.
std::string TailThatExposes(std::string_view handle, uint64_t file_size) {
  std::string tail = {0, 0, static_cast<char>(handle.size())};  // One row, with an empty key.
  tail += handle;
  AppendLittleEndian<uint32_t>(0, tail);  // One restart point, at the start.
  AppendLittleEndian<uint32_t>(1, tail);
  const size_t block_size = tail.size();
  tail += '\0';
  AppendLittleEndian(MaskTfCrc(Crc32c(AsBytes(tail))), tail);

  std::string footer(2, '\0');  // No metadata block.
  AppendVarint(file_size, footer);
  AppendVarint(block_size, footer);
  footer.resize(kFooterBytes - sizeof kMagic);
  AppendLittleEndian(kMagic, footer);
  return tail + footer;
}

}  // namespace

absl::Status ForEachTableRow(const InputFile& file, TableVisitor visit) {
  WS_ASSIGN_OR_RETURN(const std::string index_handle, ReadFooter(file));
  WS_RETURN_IF_ERROR(CheckBlockSize(file, index_handle));
  WS_RETURN_IF_ERROR(Scan(
      TableBytes(file, TailThatExposes(index_handle, file.size())),
      [&](std::string_view, std::string_view handle) { return CheckBlockSize(file, handle); }));
  return Scan(TableBytes(file, ""), visit);
}

absl::Status WriteTable(const std::map<std::string, std::string>& rows, ByteSink& sink) {
  leveldb::Options options;
  options.block_size = size_t{256} << 10;
  options.compression = leveldb::kNoCompression;
  TableSink file(sink);
  leveldb::TableBuilder builder(options, &file);
  for (const auto& [key, value] : rows) builder.Add(key, value);
  WS_RETURN_IF_ERROR(FromLevelDb(builder.Finish()));
  return file.status();
}

bool IsTfV1Table(const InputFile& file) {
  // The first row begins with a list of tensors in V1, and with a number in V2.
  bool is_v1 = false;
  ForEachTableRow(file, [&](std::string_view key, std::string_view value) {
    const std::optional<ProtoField> field = ConsumeFieldHead(value);
    is_v1 = key.empty() && field && field->number == 1 && field->type == WireType::kDelimited;
    return absl::CancelledError();
  }).IgnoreError();
  return is_v1;
}

}  // namespace warmstore
