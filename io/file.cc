#include "io/file.h"

#include "tensor/errors.h"

namespace warmstore {

absl::Status ReadExactly(const File& file, uint64_t offset, MutableBytes out) {
  WS_ASSIGN_OR_RETURN(const size_t size, file.ReadAt(offset, out));
  if (size == out.size()) return absl::OkStatus();
  return DataLoss("the file is cut off before byte {}", offset + out.size());
}

}  // namespace warmstore
