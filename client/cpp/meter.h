#pragma once

#include <functional>

#include "tensor/tensor_source.h"

namespace warmstore {

// Told how many bytes have been moved, out of how many. An error stops the transfer.
using Progress = std::function<absl::Status(uint64_t done, uint64_t total)>;

// Reports progress, and holds each source to the size that it declared.
class Meter {
 public:
  explicit Meter(Progress progress) : progress_(std::move(progress)) {}

  void Expect(const TensorSource& tensor) {
    for (const SliceSource& slice : tensor.slices) total_ += slice.byte_size;
  }

  absl::Status Write(const std::string& name, const SliceSource& slice, ByteSink& sink) {
    const uint64_t start = done_;
    Tap tap(*this, sink);
    WS_RETURN_IF_ERROR(slice.write(tap));
    if (done_ - start == slice.byte_size) return absl::OkStatus();
    return InvalidArgument("{}: a slice of {} bytes gave {}", Quoted(name), slice.byte_size,
                           done_ - start);
  }

 private:
  struct Tap final : ByteSink {
    Tap(Meter& to_tell, ByteSink& to_fill) : meter(to_tell), sink(to_fill) {}

    absl::StatusOr<MutableBytes> Extend(size_t size) override {
      meter.done_ += size;
      if (meter.progress_) WS_RETURN_IF_ERROR(meter.progress_(meter.done_, meter.total_));
      return sink.Extend(size);
    }

    Meter& meter;
    ByteSink& sink;
  };

  Progress progress_;
  uint64_t total_ = 0;
  uint64_t done_ = 0;
};

}  // namespace warmstore
