#include "client/cpp/fetcher.h"

#include "proto/conversions.h"

namespace warmstore {
namespace {

// Three times a power of two, so that windows hold whole elements of 6 bits too.
constexpr uint64_t kWindowBytes = uint64_t{6} << 20;
constexpr uint64_t kBytesPerSelection = 256;

int BitsOf(const v1::TensorInfo& info) { return TraitsOf(DTypeOf(info)).bits; }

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
  WS_ASSIGN_OR_RETURN(lane.current, is_foreseen ? lane.ahead.get() : Fetch(place));
  if (lane.current.next)
    lane.ahead = std::async(std::launch::async, &Fetcher::Fetch, this, *lane.current.next);
  return absl::OkStatus();
}

absl::StatusOr<Client::Fetcher::Window> Client::Fetcher::Fetch(Place first) const {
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
    if (total > 0 && total + size > kWindowBytes) {
      if (!is_large || IsFixedWidth(DTypeOf(info))) window.next = place;
      break;
    }
    v1::Selection& selection = selections.emplace_back();
    selection.set_name(info.name());
    selection.set_kind(info.kind());
    if (is_large && IsFixedWidth(DTypeOf(info))) {
      const auto elements_in = [bits](uint64_t bytes) {
        return static_cast<int64_t>(bytes * 8 / bits);
      };
      const Box box = BoxFrom(ShapeOf(info), elements_in(place.byte), elements_in(kWindowBytes));
      *selection.mutable_box() = ToProto(box);
      WS_ASSIGN_OR_RETURN(size, ByteSize(DTypeOf(info), NumElements(box.size)));
    }
    reply.AddTarget(AsMutableBytes(window.parts[place] = Buffer(size)));
    total += size + kBytesPerSelection;
    if (place.byte + size == info.byte_size()) continue;
    window.next = {place.tensor, place.byte + size};
    break;
  }
  WS_RETURN_IF_ERROR(
      client_.ReadSelections(shown_.version(), std::move(selections), std::move(reply)));
  return window;
}

}  // namespace warmstore
