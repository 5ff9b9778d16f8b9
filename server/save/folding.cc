#include "server/save/folding.h"

#include <algorithm>

#include "storage/tensor_reader.h"

namespace warmstore {
namespace {

constexpr int kMaxPatches = 60;
constexpr uint64_t kWindowBytes = uint64_t{8} << 20;

absl::StatusOr<stored::Tensor> Declare(const TensorReader& reader, const Shape& shape,
                                       Upload& upload) {
  v1::TensorDeclaration declaration;
  *declaration.mutable_info() = MakeTensorInfo(reader.info().name(), reader.dtype(), shape);
  return upload.Declare(declaration);
}

absl::Status Rewrite(TensorReader& reader, Upload& upload, stored::Tensor& tensor) {
  WS_ASSIGN_OR_RETURN(tensor, Declare(reader, reader.shape(), upload));
  const uint64_t size = reader.info().byte_size();
  const uint64_t element_size = TraitsOf(reader.dtype()).bits / 8;
  Buffer window;
  for (uint64_t done = 0; done < size; done += window.size()) {
    window.Resize(std::min(kWindowBytes, size - done));
    WS_RETURN_IF_ERROR(
        reader.ReadElements(static_cast<int64_t>(done / element_size), AsMutableBytes(window)));
    WS_RETURN_IF_ERROR(upload.Append(AsBytes(window)));
  }
  return absl::OkStatus();
}

// An older patch joins in only if it is not much larger than those after it, so
// each row is merged only a few times.
int FirstToMerge(const stored::Tensor& tensor) {
  int first = tensor.patches_size();
  for (uint64_t newer = 0; first > 0; --first) {
    const uint64_t size = tensor.patches(first - 1).rows().size();
    if (size > 2 * newer && first <= kMaxPatches / 2) break;
    newer += size;
  }
  return first;
}

absl::Status MergeNewest(VersionReader& base, TensorReader& reader, Upload& upload,
                         stored::Tensor& tensor) {
  const int first = FirstToMerge(tensor);
  std::vector<int64_t> ids;
  for (int i = first; i < tensor.patches_size(); ++i) {
    WS_ASSIGN_OR_RETURN(const Buffer more, ReadRowIds(base, tensor.patches(i)));
    ids.insert(ids.end(), more.As<int64_t>().begin(), more.As<int64_t>().end());
  }
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());

  Shape shape = reader.shape();
  const uint64_t row_bytes = reader.info().byte_size() / shape[0];
  shape[0] = std::ssize(ids);
  WS_ASSIGN_OR_RETURN(
      const stored::Tensor stored_ids,
      upload.Put(MakeTensorInfo(reader.info().name(), DType::kInt64, {shape[0]}), {AsBytes(ids)}));
  WS_ASSIGN_OR_RETURN(const stored::Tensor stored_rows, Declare(reader, shape, upload));
  Buffer window;
  for (std::span<const int64_t> rest = ids; !rest.empty();
       rest = rest.subspan(window.size() / row_bytes)) {
    const auto rows = rest.first(std::clamp<size_t>(kWindowBytes / row_bytes, 1, rest.size()));
    window.Resize(rows.size() * row_bytes);
    MemorySink sink(AsMutableBytes(window));
    WS_RETURN_IF_ERROR(reader.Gather(rows, sink));
    WS_RETURN_IF_ERROR(upload.Append(AsBytes(window)));
  }
  tensor.mutable_patches()->DeleteSubrange(first, tensor.patches_size() - first);
  stored::Patch& merged = *tensor.add_patches();
  *merged.mutable_row_ids() = stored_ids.slices(0).segment();
  *merged.mutable_rows() = stored_rows.slices(0).segment();
  return absl::OkStatus();
}

}  // namespace

absl::Status FoldPatches(VersionReader& base, Upload& upload, stored::Tensor& tensor) {
  if (tensor.patches().empty()) return absl::OkStatus();
  uint64_t patched_bytes = 0;
  for (const stored::Patch& patch : tensor.patches())
    patched_bytes += patch.rows().size() + patch.row_ids().size();
  WS_ASSIGN_OR_RETURN(TensorReader reader, TensorReader::Open(base, tensor.info().name()));
  if (5 * patched_bytes >= 2 * reader.info().byte_size()) return Rewrite(reader, upload, tensor);
  return tensor.patches_size() < kMaxPatches ? absl::OkStatus()
                                             : MergeNewest(base, reader, upload, tensor);
}

}  // namespace warmstore
