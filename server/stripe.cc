#include "server/stripe.h"

#include "wire/frame.h"

namespace warmstore {
namespace {

struct ShiftedSink final : RunSink {
  ShiftedSink(RunSink& whole, uint64_t start) : inner(whole), shift(start) {}

  absl::StatusOr<MutableBytes> Place(uint64_t offset, size_t size) override {
    return inner.Place(shift + offset, size);
  }
  void NoteChecksum(size_t size, uint32_t crc) override { inner.NoteChecksum(size, crc); }

  RunSink& inner;
  uint64_t shift;
};

}  // namespace

absl::StatusOr<Stripe> Stripe::Of(const v1::ReadRequest& request) {
  if (request.num_stripes() == 0 && request.stripe() == 0) return Stripe(0, 1);
  if (request.stripe() < request.num_stripes() && !request.version_id().empty())
    return Stripe(request.stripe(), request.num_stripes());
  return InvalidArgument("a stripe needs a version_id, and must be below num_stripes");
}

absl::Status Stripe::Read(TensorReader& tensor, const Box& box, RunSink& sink) {
  if (count_ == 1 || !CheckWithin(box, tensor.shape()).ok()) return tensor.Read(box, sink);
  const auto is_ours = [&] { return position_ / kStripeRunBytes % count_ == index_; };
  if (box.rank() == 0 || box.empty() || !IsFixedWidth(tensor.dtype()) || IsPacked(tensor.dtype()))
    return is_ours() ? tensor.Read(box, sink) : absl::OkStatus();

  const uint64_t row_bytes = NumElements(box.WithinRow().size) * TraitsOf(tensor.dtype()).bits / 8;
  for (int64_t row = 0; row < box.size[0];) {
    const uint64_t rest_of_run = kStripeRunBytes - position_ % kStripeRunBytes;
    Box rows = box;
    rows.start[0] += row;
    rows.size[0] = std::min(box.size[0] - row,
                            static_cast<int64_t>((rest_of_run + row_bytes - 1) / row_bytes));
    ShiftedSink shifted(sink, row * row_bytes);
    if (is_ours()) WS_RETURN_IF_ERROR(tensor.Read(rows, shifted));
    row += rows.size[0];
    position_ += rows.size[0] * row_bytes;
  }
  return absl::OkStatus();
}

}  // namespace warmstore
