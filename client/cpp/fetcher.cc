#include "client/cpp/fetcher.h"

#include "proto/conversions.h"

namespace warmstore {
namespace {

// Three times a power of two, so that windows hold whole elements of 6 bits too.
constexpr uint64_t kWindowBytes = uint64_t{6} << 20;
constexpr uint64_t kBytesPerSelection = 256;

int BitsOf(const v1::TensorInfo& info) { return TraitsOf(DTypeOf(info)).bits; }

// The window of a large tensor that starts at that byte.
Box WindowAt(const v1::TensorInfo& info, uint64_t byte) {
  const Shape shape = ShapeOf(info);
  const int bits = BitsOf(info);
  const auto position = static_cast<int64_t>(byte * 8 / bits);
  const auto count = static_cast<int64_t>(kWindowBytes * 8 / bits);
  if (shape.back() * bits % 8 == 0) return BoxFrom(shape, position, count);
  // Its rows end inside bytes, but any eight of them are whole bytes.
  const int64_t row = NumElements(shape) / shape[0];
  Box box = Box::Whole(shape);
  box.start[0] = position / row;
  box.size[0] = std::min(8 * std::max<int64_t>(count / row / 8, 1), shape[0] - box.start[0]);
  return box;
}

}  // namespace

absl::Status Client::Fetcher::Write(int index, ByteSink& sink) {
  const v1::TensorInfo& info = shown_.tensors(index);
  Lane& lane = lanes_by_bits_[BitsOf(info)];
  for (Place place{index}; place.byte < info.byte_size();) {
    if (!lane.current.parts.contains(place)) WS_RETURN_IF_ERROR(MoveTo(place, lane));
    const auto part = lane.current.parts.extract(place);
    WS_RETURN_IF_ERROR(sink.Append(AsBytes(part.mapped())));
    place.byte += part.mapped().size();
  }
  return absl::OkStatus();
}

absl::Status Client::Fetcher::MoveTo(Place place, Lane& lane) const {
  // Otherwise what was read ahead is left out, and so is any failure to read it.
  const bool is_foreseen = std::exchange(lane.current, {}).next == place;
  WS_ASSIGN_OR_RETURN(lane.current, is_foreseen ? lane.ahead.get() : Fetch(place, SIZE_MAX));
  if (lane.current.next)
    lane.ahead =
        std::async(std::launch::async, &Fetcher::Fetch, this, *lane.current.next, SIZE_MAX);
  return absl::OkStatus();
}

absl::StatusOr<Client::Fetcher::Window> Client::Fetcher::Fetch(Place first,
                                                               size_t most_parts) const {
  const int bits = BitsOf(shown_.tensors(first.tensor));
  Window window;
  std::vector<v1::Selection> selections;
  Reply reply;
  uint64_t total = 0;
  for (Place place = first; place.tensor < shown_.tensors_size(); place = {place.tensor + 1}) {
    const v1::TensorInfo& info = shown_.tensors(place.tensor);
    if (BitsOf(info) != bits || info.byte_size() == 0) continue;
    const bool is_large = info.byte_size() > kWindowBytes;
    uint64_t size = info.byte_size();
    if (total > 0 && (total + size > kWindowBytes || selections.size() == most_parts)) {
      if (!is_large || IsFixedWidth(DTypeOf(info))) window.next = place;
      break;
    }
    v1::Selection& selection = selections.emplace_back();
    selection.set_name(info.name());
    selection.set_kind(info.kind());
    if (is_large && IsFixedWidth(DTypeOf(info))) {
      const Box box = WindowAt(info, place.byte);
      *selection.mutable_box() = ToProto(box);
      WS_ASSIGN_OR_RETURN(size, ByteSize(DTypeOf(info), NumElements(box.size)));
    }
    reply.AddTarget(AsMutableBytes(window.parts[place] = Buffer(size)));
    total += size + kBytesPerSelection;
    if (place.byte + size == info.byte_size()) continue;
    window.next = {place.tensor, place.byte + size};
    break;
  }
  const absl::Status status =
      client_.ReadSelections(shown_.version(), std::move(selections), std::move(reply));
  // The damaged tensor may be one that is left out.
  if (absl::IsDataLoss(status) && window.parts.size() > 1) {
    const size_t fewer = window.parts.size() / 2;
    window = {};
    return Fetch(first, fewer);
  }
  WS_RETURN_IF_ERROR(status);
  return window;
}

}  // namespace warmstore
