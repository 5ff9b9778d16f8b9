// Writes TensorFlow V2 checkpoints, including ones that TensorFlow would not.
#pragma once

#include <leveldb/env.h>
#include <leveldb/table_builder.h>

#include <map>
#include <vector>

#include "client/formats/tf_index.h"
#include "client/formats/tf_table.h"
#include "tensor/crc32c.h"
#include "tensor/dtype.h"
#include "tests/unit/testing.h"
#include "wire/proto_fields.h"

namespace warmstore {

inline std::string NumberField(int number, uint64_t value) {
  std::string field;
  AppendTag(number, WireType::kVarint, field);
  AppendVarint(value, field);
  return field;
}

inline std::string MessageField(int number, const std::string& message) {
  std::string field;
  AppendDelimiter(number, message.size(), field);
  return field + message;
}

// Elements as a data file holds them, and as their CRC takes them.
struct TfStored {
  static TfStored Plain(const std::string& bytes) { return {bytes, bytes}; }

  static TfStored Strings(const std::vector<std::string>& strings) {
    TfStored stored;
    for (const std::string& text : strings) stored.AddLength<uint32_t>(text.size());
    stored.AddCrc();
    for (const std::string& text : strings) stored.Add(text);
    return stored;
  }

  static TfStored Variants(const std::vector<std::string>& variants) {
    TfStored stored;
    for (const std::string& variant : variants) {
      stored.AddLength<uint64_t>(variant.size());
      stored.Add(variant);
      stored.AddCrc();
    }
    return stored;
  }

  template <typename T>
  void AddLength(T length) {
    AppendVarint(length, bytes);
    AppendLittleEndian(length, summed);
  }
  void Add(const std::string& text) {
    bytes += text;
    summed += text;
  }
  void AddCrc() { Add(Crc()); }
  std::string Crc() const {
    std::string crc;
    AppendLittleEndian(MaskTfCrc(Crc32c(AsBytes(summed))), crc);
    return crc;
  }

  std::string bytes;
  std::string summed;
};

struct TfTestWriter {
  explicit TfTestWriter(int num_shards = 1) : shards(num_shards) {
    rows[""] = NumberField(1, num_shards) + MessageField(3, NumberField(1, 1));
    options.compression = leveldb::kNoCompression;
  }

  static std::string Describe(DType dtype, const Shape& shape) {
    std::string dims;
    for (const int64_t length : shape) dims += MessageField(2, NumberField(1, length));
    return NumberField(1, static_cast<int>(dtype)) + MessageField(2, dims);
  }

  void Add(const std::string& key, DType dtype, const Shape& shape, const TfStored& stored,
           int shard = 0) {
    std::string& row = rows[key];
    row = Describe(dtype, shape) + NumberField(3, shard) + NumberField(4, shards[shard].size()) +
          NumberField(5, stored.bytes.size());
    AppendTag(6, WireType::kFixed32, row);
    row += stored.Crc();
    shards[shard] += stored.bytes;
  }

  void AddSlice(const std::string& name, DType dtype, const Shape& shape, const Box& slice,
                const TfStored& stored, int shard = 0) {
    std::string extents;
    Shape size = shape;
    for (size_t axis = 0; axis < slice.rank(); ++axis) {
      std::string extent;
      if (slice.size[axis] != kTfWholeAxis) {
        size[axis] = slice.size[axis];
        extent = NumberField(1, slice.start[axis]) + NumberField(2, size[axis]);
      }
      extents += MessageField(1, extent);
    }
    rows.try_emplace(name, Describe(dtype, shape)).first->second += MessageField(7, extents);
    Add(TfSliceKey(name, slice), dtype, size, stored, shard);
  }

  std::string Table() const {
    struct StringFile final : leveldb::WritableFile {
      leveldb::Status Append(const leveldb::Slice& bytes) override {
        contents += bytes.ToString();
        return {};
      }
      leveldb::Status Close() override { return {}; }
      leveldb::Status Flush() override { return {}; }
      leveldb::Status Sync() override { return {}; }
      std::string contents;
    } file;
    leveldb::TableBuilder builder(options, &file);
    for (const auto& [key, value] : rows) builder.Add(key, value);
    EXPECT_TRUE(builder.Finish().ok());
    return file.contents;
  }

  // Gives the whole prefix.
  std::filesystem::path Write(const TemporaryFolder& folder, const std::string& prefix) const {
    folder.Write(prefix + ".index", Table());
    for (size_t i = 0; i < shards.size(); ++i) {
      folder.Write(fmt::format("{}.data-{:05}-of-{:05}", prefix, i, shards.size()), shards[i]);
    }
    return folder.path() / prefix;
  }

  std::map<std::string, std::string> rows;
  std::vector<std::string> shards;
  leveldb::Options options;
};

}  // namespace warmstore
