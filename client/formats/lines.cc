#include "client/formats/lines.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>

#include "tensor/errors.h"

namespace warmstore {
namespace {

size_t LineAt(std::string_view text, size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

size_t FirstInvalidLine(std::string_view text) {
  for (size_t line = 1;; ++line) {
    const std::string_view first = text.substr(0, text.find('\n'));
    if (!simdjson::validate_utf8(first)) return line;
    text.remove_prefix(first.size() + 1);
  }
}

// Bit i is set if byte i of the 64 at `block` is LF.
uint64_t LineFeedsIn(const char* block) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t found = 0;
#pragma GCC unroll 8
  for (size_t word = 0; word < 8; ++word) {
    const uint64_t differences = LoadUnaligned<uint64_t>(block + 8 * word) ^ (kOnes * '\n');
    const uint64_t nonzero = ((differences & kOnes * 0x7f) + kOnes * 0x7f) | differences;
    found |= ((~nonzero >> 7) & kOnes) * 0x0102040810204080 >> 56 << (8 * word);
  }
  return found;
}

}  // namespace

absl::Status CheckIsText(std::string_view contents, std::string_view other_remedy) {
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF")) {
    return InvalidArgument("the file is UTF-16 or UTF-32; save it as UTF-8");
  }
  if (const size_t zero = contents.find('\0'); zero != std::string_view::npos) {
    return InvalidArgument(
        "line {} has a NUL byte, so the file is UTF-16 or not text; save it as UTF-8{}",
        LineAt(contents, zero), other_remedy);
  }
  if (simdjson::validate_utf8(contents)) return absl::OkStatus();
  return InvalidArgument("line {} is not UTF-8 (Latin-1, perhaps); save the file as UTF-8{}",
                         FirstInvalidLine(contents), other_remedy);
}

absl::StatusOr<StringColumn> SplitLines(Buffer contents, InnerReturns returns) {
  constexpr size_t kBlock = 64;
  constexpr size_t kShortLine = 16;
  std::string_view text = AsText(AsBytes(contents));
  size_t begin = text.size() - WithoutByteOrderMark(text).size();
  const size_t size = text.find_last_not_of("\r\n") + 1;
  if (size <= begin) return StringColumn();
  // One LF ends the last line, and padding lets every read below be whole.
  contents.Resize(size + kBlock + kShortLine);
  char* const data = contents.As<char>().data();
  data[size] = '\n';
  std::fill_n(data + size + 1, kBlock + kShortLine - 1, '\0');

  Buffer ends;
  size_t lines = 0;
  size_t packed = 0;  // Lines move down over the line ends, in place.
  for (size_t block = 0; block <= size; block += kBlock) {
    ends.Resize((lines + kBlock) * sizeof(uint64_t));
    const std::span<uint64_t> line_ends = ends.As<uint64_t>();
    for (uint64_t feeds = LineFeedsIn(data + block); feeds != 0; feeds &= feeds - 1) {
      const size_t feed = block + std::countr_zero(feeds);
      size_t length = feed - begin;
      while (length > 0 && data[begin + length - 1] == '\r') --length;
      if (length == 0) {
        return InvalidArgument("line {} is blank; remove it, or put a token there to keep the ids",
                               lines + 1);
      }
      if (length <= kShortLine && begin - packed >= kShortLine) [[likely]] {
        std::memcpy(data + packed, data + begin, kShortLine);
      } else {
        std::memmove(data + packed, data + begin, length);
      }
      packed += length;
      line_ends[lines++] = packed;
      begin = feed + 1;
    }
  }
  ends.Resize(lines * sizeof(uint64_t));
  contents.Resize(packed);
  const size_t stray = AsText(AsBytes(contents)).find('\r');
  if (stray != std::string_view::npos && returns == InnerReturns::kRefuse) {
    const std::span<uint64_t> line_ends = ends.As<uint64_t>();
    return InvalidArgument("line {} has a carriage return inside it; end lines with LF or CRLF",
                           std::ranges::upper_bound(line_ends, stray) - line_ends.begin() + 1);
  }
  return StringColumn::FromParts(std::move(ends), std::move(contents));
}

absl::StatusOr<StringColumn> SplitTextLines(Buffer contents, InnerReturns returns) {
  const std::string_view text = AsText(AsBytes(contents));
  WS_RETURN_IF_ERROR(CheckIsText(text));
  const size_t last = text.find_last_not_of(" \t\r\n");
  contents.Resize(last == std::string_view::npos ? 0
                                                 : std::min(text.find('\n', last), text.size()));
  return SplitLines(std::move(contents), returns);
}

}  // namespace warmstore
