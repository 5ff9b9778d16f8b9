#include "server/dataset/element_writer.h"

#include <array>

#include "wire/element_layout.h"

namespace warmstore {

absl::Status ElementWriter::Add(const pipeline::Element& element) {
  for (const pipeline::Leaf& leaf : element) {
    AddArray(leaf.values);
    for (const pipeline::Array& part : leaf.splits()) AddArray(part);
  }
  head_.set_num_elements(head_.num_elements() + 1);
  return head_.layout_size() * sizeof(int64_t) < kMessageBytes ? absl::OkStatus() : Flush();
}

void ElementWriter::AddArray(const pipeline::Array& array) {
  const uint64_t size = array.EncodedSize();
  head_.add_layout(static_cast<int64_t>(size));
  head_.add_layout(array.rank());
  for (const int64_t length : array.shape()) head_.add_layout(length);
  head_.set_byte_size(head_.byte_size() + size + PaddingAfter(size));
  arrays_.push_back(&array);
}

absl::Status ElementWriter::Flush() {
  static constexpr std::array<std::byte, kArrayAlignment> kZeros{};
  if (head_.ByteSizeLong() == 0) return absl::OkStatus();
  WS_RETURN_IF_ERROR(stream_.Send({head_.SerializeAsString()}));
  head_.Clear();
  for (const pipeline::Array* array : arrays_) {
    WS_RETURN_IF_ERROR(array->EncodeTo(frames_));
    WS_RETURN_IF_ERROR(frames_.Append(Bytes(kZeros).first(PaddingAfter(array->EncodedSize()))));
  }
  arrays_.clear();
  return frames_.Flush();
}

absl::Status ElementWriter::SendSnapshot(std::string_view snapshot) {
  head_.set_is_snapshot(true);
  head_.set_byte_size(snapshot.size());
  WS_RETURN_IF_ERROR(Flush());
  WS_RETURN_IF_ERROR(frames_.Append(AsBytes(snapshot)));
  return frames_.Flush();
}

}  // namespace warmstore
