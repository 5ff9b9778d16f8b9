#include "tensor/string_column.h"

#include <algorithm>

#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<StringColumn> StringColumn::FromParts(Buffer ends, Buffer bytes) {
  StringColumn column;
  column.ends_ = std::move(ends);
  column.bytes_ = std::move(bytes);
  const uint64_t last = column.size() == 0 ? 0 : column.ends().back();
  if (last != column.bytes_.size() || !std::ranges::is_sorted(column.ends())) {
    return InvalidArgument("the end offsets of {} strings do not ascend to their {} bytes",
                           column.size(), column.bytes_.size());
  }
  return column;
}

absl::StatusOr<StringColumn> StringColumn::Decode(Bytes encoding, size_t count) {
  if (count > encoding.size() / sizeof(uint64_t)) {
    return InvalidArgument("{} bytes are too few for {} strings", encoding.size(), count);
  }
  Buffer ends;
  Buffer bytes;
  ends.Append(encoding.first(count * sizeof(uint64_t)));
  bytes.Append(encoding.subspan(ends.size()));
  return FromParts(std::move(ends), std::move(bytes));
}

}  // namespace warmstore
