#pragma once

#include "client/cpp/client.h"

namespace warmstore {

// Fetches a large tensor a window at a time, and small ones many to a call.
class Client::Fetcher {
 public:
  Fetcher(Client client, v1::ShowResponse shown)
      : client_(std::move(client)), shown_(std::move(shown)) {}

  const v1::ShowResponse& shown() const { return shown_; }

  absl::Status Write(int index, ByteSink& sink) {
    const v1::TensorInfo& info = shown_.tensors(index);
    if (info.byte_size() > kWindowBytes && IsFixedWidth(DTypeOf(info)))
      return WriteWindows(info, sink);
    if (!fetched_.contains(index)) WS_RETURN_IF_ERROR(FetchFrom(index));
    return sink.Append(AsBytes(fetched_.extract(index).mapped()));
  }

 private:
  // Three times a power of two, so that windows hold whole elements of 6 bits too.
  static constexpr uint64_t kWindowBytes = uint64_t{6} << 20;
  static constexpr uint64_t kBytesPerSelection = 256;

  static int BitsOf(const v1::TensorInfo& info) { return TraitsOf(DTypeOf(info)).bits; }

  static v1::Selection Select(const v1::TensorInfo& info) {
    v1::Selection selection;
    selection.set_name(info.name());
    selection.set_kind(info.kind());
    return selection;
  }

  // Writers take tensors of one width in their saved order, so those come next.
  absl::Status FetchFrom(int first) {
    std::vector<v1::Selection> selections;
    Reply reply;
    uint64_t total = 0;
    for (int index = first; index < shown_.tensors_size(); ++index) {
      const v1::TensorInfo& info = shown_.tensors(index);
      if (BitsOf(info) != BitsOf(shown_.tensors(first))) continue;
      total += info.byte_size() + kBytesPerSelection;
      if (index > first && total > kWindowBytes) break;
      selections.push_back(Select(info));
      reply.AddTarget(AsMutableBytes(fetched_[index] = Buffer(info.byte_size())));
    }
    // Any that were fetched before and not taken are of tensors that are left out.
    std::erase_if(fetched_, [&](const auto& entry) {
      return entry.first < first &&
             BitsOf(shown_.tensors(entry.first)) == BitsOf(shown_.tensors(first));
    });
    absl::Status status =
        client_.ReadSelections(shown_.version(), std::move(selections), std::move(reply));
    if (!status.ok()) fetched_.clear();
    return status;
  }

  absl::Status WriteWindows(const v1::TensorInfo& info, ByteSink& sink) {
    const Shape shape = ShapeOf(info);
    const int64_t window_elements = static_cast<int64_t>(kWindowBytes) * 8 / BitsOf(info);
    for (int64_t position = 0; position < NumElements(shape);) {
      const Box box = BoxFrom(shape, position, window_elements);
      position += NumElements(box.size);
      window_.Resize(NumElements(box.size) * BitsOf(info) / 8);
      v1::Selection selection = Select(info);
      *selection.mutable_box() = ToProto(box);
      Reply reply;
      reply.AddTarget(AsMutableBytes(window_));
      WS_RETURN_IF_ERROR(client_.ReadSelections(shown_.version(), {selection}, std::move(reply)));
      WS_RETURN_IF_ERROR(sink.Append(AsBytes(window_)));
    }
    return absl::OkStatus();
  }

  Client client_;
  v1::ShowResponse shown_;
  std::map<int, Buffer> fetched_;
  Buffer window_;
};

}  // namespace warmstore
