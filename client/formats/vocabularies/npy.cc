// A NumPy array of integer ids: a magic string, a version, the header's length,
// a Python dict literal, and the values.
#include <algorithm>
#include <charconv>
#include <optional>

#include "client/formats/vocabularies/readers.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// Takes everything before the values from the front of `file`.
absl::StatusOr<std::string_view> ConsumeHeader(std::string_view& file) {
  constexpr size_t kLengthAt = 8;
  if (file.size() < kLengthAt + 4 || !file.starts_with(kMagic)) {
    return InvalidArgument("it is not a .npy file; write one with numpy.save");
  }
  const bool is_short = file[kMagic.size()] == 1;
  const size_t begin = kLengthAt + (is_short ? 2 : 4);
  const size_t length = is_short ? LoadUnaligned<uint16_t>(&file[kLengthAt])
                                 : LoadUnaligned<uint32_t>(&file[kLengthAt]);
  if (length > file.size() - begin) return InvalidArgument("it is cut off inside its header");
  const std::string_view header = file.substr(begin, length);
  file.remove_prefix(begin + length);
  return header;
}

// What stands between the first `open` after `key` and the next `close`.
std::string_view Enclosed(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) return "";
  const size_t begin = header.find(open, at + key.size());
  if (begin == std::string_view::npos) return "";
  return header.substr(begin + 1, header.find(close, begin + 1) - begin - 1);
}

std::optional<uint64_t> LengthOfVector(std::string_view shape) {
  uint64_t length = 0;
  const auto [stop, error] = std::from_chars(shape.data(), shape.data() + shape.size(), length);
  const std::string_view rest = shape.substr(stop - shape.data());
  if (error != std::errc() || (rest != "," && rest != ", 1")) return std::nullopt;
  return length;
}

template <typename Integer>
void Widen(std::string_view values, bool big_endian, std::span<int64_t> ids) {
  for (size_t i = 0; i < ids.size(); ++i) {
    char bytes[sizeof(Integer)];
    std::memcpy(bytes, &values[i * sizeof bytes], sizeof bytes);
    if (big_endian) std::ranges::reverse(bytes);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 id is meant to keep its sign.
    ids[i] = static_cast<int64_t>(LoadUnaligned<Integer>(bytes));
  }
}

struct IntegerType {
  std::string_view code;
  size_t width;
  void (*widen)(std::string_view values, bool big_endian, std::span<int64_t> ids);
};

constexpr IntegerType kIntegerTypes[] = {
    {"i1", 1, Widen<int8_t>},   {"i2", 2, Widen<int16_t>},  {"i4", 4, Widen<int32_t>},
    {"i8", 8, Widen<int64_t>},  {"u1", 1, Widen<uint8_t>},  {"u2", 2, Widen<uint16_t>},
    {"u4", 4, Widen<uint32_t>}, {"u8", 8, Widen<uint64_t>},
};

}  // namespace

absl::StatusOr<Vocabulary> ParseNpy(Buffer contents) {
  std::string_view values = AsText(AsBytes(contents));
  WS_ASSIGN_OR_RETURN(const std::string_view header, ConsumeHeader(values));
  const std::string_view dtype = Enclosed(header, "'descr'", '\'', '\'');
  const IntegerType* type =
      std::ranges::find(kIntegerTypes, dtype.substr(dtype.empty() ? 0 : 1), &IntegerType::code);
  if (type == std::end(kIntegerTypes) || header.find('[') != std::string_view::npos) {
    return InvalidArgument(
        "its dtype is {}, but ids must be integers; put text tokens in a file, one on each line",
        Quoted(dtype));
  }
  const std::string_view shape = Enclosed(header, "'shape'", '(', ')');
  const std::optional<uint64_t> length = LengthOfVector(shape);
  if (!length) {
    return InvalidArgument("its shape is {}, but ids must be one column", Quoted(shape));
  }
  if (values.size() % type->width != 0 || values.size() / type->width != *length) {
    return InvalidArgument("it is cut off or damaged: {} ids of {} bytes cannot fill {} bytes",
                           *length, type->width, values.size());
  }
  Vocabulary vocabulary{.id_bytes = Buffer(*length * sizeof(int64_t))};
  type->widen(values, dtype.starts_with('>'), vocabulary.id_bytes.As<int64_t>());
  return vocabulary;
}

}  // namespace warmstore
