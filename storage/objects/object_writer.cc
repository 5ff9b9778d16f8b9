#include "storage/objects/object_writer.h"

#include "absl/cleanup/cleanup.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

// S3 takes 10,000 parts of 5 MiB to 5 GiB. The object's size is not known beforehand, so
// parts double with each thousand, up to 4 GiB.
constexpr size_t kMostParts = 10'000;
size_t SizeOfPart(size_t index) { return (size_t{8} << 20) << (index / 1000); }

constexpr size_t kMostInFlight = 8;

}  // namespace

// Should the abort fail, collection will find the upload.
ObjectWriter::~ObjectWriter() {
  sending_.clear();
  if (upload_) bucket_.AbortUpload(*upload_, /*tries_once=*/true).IgnoreError();
}

absl::StatusOr<size_t> ObjectWriter::ReadAt(uint64_t, MutableBytes) const {
  return Unimplemented("an object cannot be read while it is written");
}

absl::Status ObjectWriter::Append(Bytes bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    if (part_.size() == SizeOfPart(num_parts())) {
      WS_RETURN_IF_ERROR(SendPart());
      part_.Resize(SizeOfPart(num_parts()));
      part_.Resize(0);
    }
    const size_t size = std::min(bytes.size(), SizeOfPart(num_parts()) - part_.size());
    part_.Append(bytes.first(size));
    bytes = bytes.subspan(size);
  }
  return absl::OkStatus();
}

absl::Status ObjectWriter::SendPart() {
  if (num_parts() == kMostParts)
    return ResourceExhausted("one writer's data is over the limit of {} parts", kMostParts);
  if (!upload_) {
    WS_ASSIGN_OR_RETURN(upload_, bucket_.BeginUpload(key_));
  }
  WS_RETURN_IF_ERROR(AwaitParts(kMostInFlight - 1));
  slots_.Take();
  auto send = [this, number = num_parts() + 1, part = std::exchange(part_, {}),
               slot = absl::Cleanup([this] { slots_.Give(); })]() mutable {
    const auto held = std::move(slot);
    const Buffer sent = std::move(part);
    return bucket_.PutPart(*upload_, number, AsBytes(sent));
  };
  sending_.push_back(std::async(std::launch::async, std::move(send)));
  return absl::OkStatus();
}

absl::Status ObjectWriter::AwaitParts(size_t most_left) {
  while (sending_.size() > most_left) {
    absl::StatusOr<std::string> etag = sending_.front().get();
    sending_.pop_front();
    WS_ASSIGN_OR_RETURN(etags_.emplace_back(), std::move(etag));
  }
  return absl::OkStatus();
}

absl::Status ObjectWriter::Sync() {
  if (!upload_) return bucket_.Put(key_, AsBytes(std::exchange(part_, {})));
  WS_RETURN_IF_ERROR(SendPart());
  WS_RETURN_IF_ERROR(AwaitParts(0));
  WS_RETURN_IF_ERROR(bucket_.CompleteUpload(*upload_, etags_));
  upload_.reset();
  return absl::OkStatus();
}

}  // namespace warmstore
