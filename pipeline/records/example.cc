// tf.train.Example.

#include <algorithm>

#include "pipeline/records/features.h"
#include "wire/proto_fields.h"

namespace warmstore::pipeline {
namespace {

enum List : uint8_t { kBytesList = 1, kFloatList = 2, kInt64List = 3 };

[[noreturn]] void Malformed() { Refuse("a record is not a tf.train.Example"); }

template <typename Visit>
void ForEach(std::string_view message, const Visit& visit) {
  while (!message.empty()) {
    std::optional<ProtoField> field = ConsumeFieldHead(message);
    if (!field) Malformed();
    if (field->type == WireType::kDelimited) {
      if (field->value > message.size()) Malformed();
      field->bytes = message.substr(0, field->value);
      message.remove_prefix(field->value);
    }
    visit(*field);
  }
}

void AddPackedInts(std::string_view packed, Buffer& values) {
  if (!packed.empty() && (packed.back() & 0x80) != 0) Malformed();
  const size_t start = values.size();
  values.Resize(start + packed.size() * sizeof(int64_t));
  auto* const first = reinterpret_cast<uint64_t*>(values.data() + start);
  uint64_t* next = first;
  // Without branches, as the lengths of token ids cannot be predicted.
  uint64_t value = 0;
  unsigned shift = 0;
  for (const char c : packed) {
    const uint64_t more = static_cast<uint8_t>(c) >> 7;
    *next = value |= uint64_t{c & 0x7fU} << (shift & 63);
    next += 1 - more;
    value &= -more;
    shift = (shift + 7) & -more;
  }
  values.Resize(start + (next - first) * sizeof(int64_t));
}

void AddValues(const ProtoField& field, List list, Column& column) {
  const bool is_packed = field.type == WireType::kDelimited;
  if (list == kBytesList) {
    if (!is_packed) Malformed();
    column.Add(field.bytes);
  } else if (list == kInt64List) {
    is_packed ? AddPackedInts(field.bytes, column.values) : column.Add(field.value);
  } else if (is_packed) {
    if (field.bytes.size() % sizeof(float) != 0) Malformed();
    column.values.Append(AsBytes(field.bytes));
  } else {
    column.Add(static_cast<uint32_t>(field.value));
  }
}

void ReadFeature(std::string_view message, const Feature& feature, Column& column) {
  const List wanted = feature.dtype == DType::kString ? kBytesList
                      : IsFloat(feature.dtype)        ? kFloatList
                                                      : kInt64List;
  column.dtype = wanted == kBytesList   ? DType::kString
                 : wanted == kFloatList ? DType::kFloat32
                                        : DType::kInt64;
  const size_t width = wanted == kBytesList   ? sizeof(std::string_view)
                       : wanted == kFloatList ? sizeof(float)
                                              : sizeof(int64_t);
  // Of a key that stands twice, the last counts.
  int64_t& count = column.counts.back();
  const size_t start = column.values.size() - std::max<int64_t>(count, 0) * width;
  column.values.Resize(start);
  count = Column::kMissing;
  ForEach(message, [&](const ProtoField& list) {
    if (list.number > kInt64List) return;
    if (list.number != wanted) {
      Refuse("feature {} is {}, and is asked for as {}", Quoted(feature.name),
             list.number == kBytesList   ? "bytes"
             : list.number == kFloatList ? "floats"
                                         : "integers",
             NameOf(feature.dtype));
    }
    ForEach(list.bytes, [&](const ProtoField& values) {
      if (values.number == 1) AddValues(values, wanted, column);
    });
    count = static_cast<int64_t>((column.values.size() - start) / width);
  });
}

}  // namespace

void ReadExample(std::string_view record, std::span<const Feature> features,
                 std::span<Column> columns) {
  ForEach(record, [&](const ProtoField& map) {
    if (map.number != 1) return;
    ForEach(map.bytes, [&](const ProtoField& entry) {
      std::string_view key;
      std::string_view value;
      ForEach(entry.bytes,
              [&](const ProtoField& part) { (part.number == 1 ? key : value) = part.bytes; });
      for (size_t i = 0; i < features.size(); ++i) {
        if (features[i].name == key) ReadFeature(value, features[i], columns[i]);
      }
    });
  });
}

}  // namespace warmstore::pipeline
