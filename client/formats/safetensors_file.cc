#include "client/formats/safetensors_file.h"

#include <simdjson.h>

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "client/formats/lazy_file.h"
#include "client/formats/safetensors_layout.h"

namespace warmstore {
namespace {

namespace dom = simdjson::dom;

constexpr uint64_t kLengthBytes = 8;

struct Entry {
  std::string name;
  DType dtype{};
  Shape shape;
  uint64_t begin = 0;  // From the start of the data.
  uint64_t end = 0;
};

struct Header {
  uint64_t data_start = 0;
  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;
};

// JSON readers differ on which of two equal keys counts, so there must be just one.
absl::StatusOr<dom::element> FieldOf(dom::object object, std::string_view key) {
  dom::element value;
  int count = 0;
  for (const dom::key_value_pair field : object) {
    if (field.key != key) continue;
    value = field.value;
    ++count;
  }
  if (count != 1) return DataLoss("it needs one \"{}\", but has {}", key, count);
  return value;
}

absl::StatusOr<DType> ParseDType(dom::object tensor) {
  WS_ASSIGN_OR_RETURN(const dom::element value, FieldOf(tensor, "dtype"));
  std::string_view text;
  if (value.get(text) != simdjson::SUCCESS) return DataLoss("its \"dtype\" is not a string");
  for (const auto& [name, dtype] : kSafetensorsDTypes) {
    if (name == text) return dtype;
  }
  return Unimplemented("its dtype {} is not one that warmstore knows", Quoted(text));
}

absl::StatusOr<Shape> ParseNumbers(dom::object tensor, std::string_view key) {
  WS_ASSIGN_OR_RETURN(const dom::element value, FieldOf(tensor, key));
  dom::array items;
  if (value.get(items) != simdjson::SUCCESS) return DataLoss("its \"{}\" is not a list", key);
  Shape numbers;
  for (const dom::element item : items) {
    if (item.get(numbers.emplace_back()) != simdjson::SUCCESS || numbers.back() < 0) {
      return DataLoss("item {} of its \"{}\" is not an integer from 0 to 2^63 - 1",
                      numbers.size() - 1, key);
    }
  }
  return numbers;
}

absl::Status ParseEntry(dom::element value, Entry& entry) {
  dom::object tensor;
  if (value.get(tensor) != simdjson::SUCCESS) return DataLoss("it is not a JSON object");
  WS_ASSIGN_OR_RETURN(entry.dtype, ParseDType(tensor));
  WS_ASSIGN_OR_RETURN(entry.shape, ParseNumbers(tensor, "shape"));
  WS_ASSIGN_OR_RETURN(const Shape offsets, ParseNumbers(tensor, "data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    return DataLoss("its \"data_offsets\" are not a start and an end");
  }
  entry.begin = offsets[0];
  entry.end = offsets[1];

  if (const absl::Status shape = CheckShape(entry.shape); !shape.ok()) {
    return DataLoss("{}", MessageOf(shape));
  }
  const absl::StatusOr<uint64_t> size = ByteSize(entry.dtype, NumElements(entry.shape));
  if (size.ok() && *size == entry.end - entry.begin) return absl::OkStatus();
  return DataLoss("{} of shape {} does not take the {} bytes between its offsets",
                  NameOf(entry.dtype), ToString(entry.shape), entry.end - entry.begin);
}

absl::Status ParseMetadata(dom::element value, std::map<std::string, std::string>& metadata) {
  if (value.is_null()) return absl::OkStatus();
  dom::object fields;
  if (value.get(fields) != simdjson::SUCCESS) return DataLoss("__metadata__ is not a JSON object");
  for (const dom::key_value_pair field : fields) {
    std::string_view text;
    if (field.value.get(text) != simdjson::SUCCESS) {
      return DataLoss("{} in __metadata__ is not a string", Quoted(field.key));
    }
    metadata[std::string(field.key)] = text;
  }
  return absl::OkStatus();
}

absl::Status ParseHeader(const std::string& json, Header& header) {
  dom::parser parser;
  dom::object fields;
  if (const simdjson::error_code error = parser.parse(json).get(fields)) {
    return DataLoss("the header is not a JSON object ({})", simdjson::error_message(error));
  }
  std::unordered_set<std::string_view> names;
  for (const dom::key_value_pair field : fields) {
    if (!names.insert(field.key).second) return DataLoss("{} is listed twice", Quoted(field.key));
    if (field.key == kSafetensorsMetadataKey) {
      WS_RETURN_IF_ERROR(ParseMetadata(field.value, header.metadata));
      continue;
    }
    Entry& entry = header.entries.emplace_back();
    entry.name = field.key;
    const absl::Status status = ParseEntry(field.value, entry);
    if (!status.ok()) return Annotate(status, "tensor " + Quoted(field.key));
  }
  return absl::OkStatus();
}

// `entries` must be sorted.
absl::Status CheckDataIsTiled(const std::vector<Entry>& entries, uint64_t data_size) {
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      return DataLoss("tensor {} starts at data byte {} and not {}, so it {}", Quoted(entry.name),
                      entry.begin, end, entry.begin < end ? "overlaps another" : "leaves a gap");
    }
    end = entry.end;
  }
  if (end > data_size) {
    return DataLoss("the file is cut off: it has {} of {} bytes of data. Copy or download it again",
                    data_size, end);
  }
  if (end < data_size) return DataLoss("{} bytes follow the last tensor", data_size - end);
  return absl::OkStatus();
}

absl::Status ReadHeader(const InputFile& file, Header& header) {
  if (file.size() < kLengthBytes) return DataLoss("the file is cut off at {} bytes", file.size());
  uint64_t length = 0;
  WS_RETURN_IF_ERROR(file.ReadAt(0, std::as_writable_bytes(std::span(&length, 1))));
  if (length > kMaxSafetensorsHeaderBytes) {
    return DataLoss("a header of {} bytes is over the limit of {}. Is this file safetensors?",
                    length, kMaxSafetensorsHeaderBytes);
  }
  header.data_start = kLengthBytes + length;
  if (header.data_start > file.size()) {
    return DataLoss("the file is cut off inside its header. Copy or download it again");
  }
  std::string json(length, '\0');
  WS_RETURN_IF_ERROR(file.ReadAt(kLengthBytes, AsMutableBytes(json)));
  WS_RETURN_IF_ERROR(ParseHeader(json, header));
  std::ranges::sort(header.entries, {}, [](const Entry& entry) {
    return std::tie(entry.begin, entry.end, entry.name);
  });
  return CheckDataIsTiled(header.entries, file.size() - header.data_start);
}

}  // namespace

absl::StatusOr<Checkpoint> OpenSafetensorsFile(const std::filesystem::path& path) {
  WS_ASSIGN_OR_RETURN(const std::shared_ptr<const LazyFile> lazy, LazyFile::Examine(path));
  Header header;
  WS_RETURN_IF_ERROR(lazy->Read([&](const InputFile& file) {
    return Annotate(ReadHeader(file, header), Quoted(path.native()));
  }));

  Checkpoint checkpoint{.metadata = std::move(header.metadata)};
  checkpoint.tensors.reserve(header.entries.size());
  for (Entry& entry : header.entries) {
    const uint64_t size = entry.end - entry.begin;
    const auto write = [lazy, offset = header.data_start + entry.begin, size](ByteSink& sink) {
      return lazy->Read([&](const InputFile& file) { return file.CopyTo(offset, size, sink); });
    };
    checkpoint.tensors.push_back({std::move(entry.name),
                                  entry.dtype,
                                  entry.shape,
                                  {{Box::Whole(entry.shape), size, write}}});
  }
  return checkpoint;
}

bool StartsLikeSafetensors(const std::filesystem::path& path) {
  const absl::StatusOr<std::shared_ptr<InputFile>> file = InputFile::Open(path);
  std::string start(kLengthBytes + 2, '\0');
  if (!file.ok() || !(*file)->ReadAt(0, AsMutableBytes(start)).ok()) return false;
  const auto length = LoadUnaligned<uint64_t>(start.data());
  if (length > kMaxSafetensorsHeaderBytes || !start.ends_with("{\"")) return false;
  // Any format's raw numbers could begin like that by chance.
  std::string last(1, '\0');
  return (*file)->ReadAt(kLengthBytes + length - 1, AsMutableBytes(last)).ok() &&
         (last == "}" || last == " ");
}

}  // namespace warmstore
