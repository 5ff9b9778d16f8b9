#pragma once

#include <optional>
#include <vector>

#include "client/transport/element_stream.h"
#include "warmstore_dataset.pb.h"

namespace warmstore::data {

// The arrays of each leaf in turn, as warmstore.v1.LeafKind lists them.
struct Element {
  template <typename T>
  std::span<const T> As(size_t array) const {
    return {reinterpret_cast<const T*>(arrays[array].bytes.data()),
            arrays[array].bytes.size() / sizeof(T)};
  }

  std::span<const ElementChunk::Array> arrays;
  std::optional<int64_t> global_rows;  // Under SPLIT_BATCH.
  std::shared_ptr<const ElementChunk> memory;
};

// Made by Client::Iterate. For one thread at a time.
class Iterator {
 public:
  explicit Iterator(ElementStream::Pointer stream) : stream_(std::move(stream)) {}

  // Gives nothing at the end.
  absl::StatusOr<std::optional<Element>> Next() {
    WS_ASSIGN_OR_RETURN(const bool has_next, stream_->Next());
    if (!has_next) return std::nullopt;
    return Element{stream_->arrays(), stream_->global_rows(), stream_->chunk()};
  }

  // The position after the elements that it has given. It makes no call.
  std::string State() const { return stream_->mark().State(); }

  // Has the description, the start and the latest times.
  v1::IterateResponse Describe() const {
    v1::IterateResponse response;
    response.ParseFromString(stream_->opening() + stream_->times());
    return response;
  }

 private:
  ElementStream::Pointer stream_;
};

}  // namespace warmstore::data
