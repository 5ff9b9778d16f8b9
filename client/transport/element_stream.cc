#include "client/transport/element_stream.h"

#include <algorithm>

#include "wire/proto_fields.h"

namespace warmstore {
namespace {

using Clock = std::chrono::steady_clock;

enum RequestField : uint8_t { kStates = 8, kStateSizes = 9, kReconnects = 13, kIsComplete = 14 };

constexpr size_t kMaxQueuedBytes = size_t{8} << 20;
// So that an element that always ends its call is an error, and not an endless loop.
constexpr int kMostDropsInARow = 20;

// A server cancels the iterators that it drops, when it stops or they lie idle.
bool IsDropped(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

}  // namespace

absl::StatusOr<ElementStream::Pointer> ElementStream::Open(std::shared_ptr<Connection> connection,
                                                           Request pipeline, Request origin) {
  WS_RETURN_IF_ERROR(CheckNotForked());
  Pointer stream(new ElementStream(std::move(connection), std::move(pipeline), std::move(origin)));
  stream->thread_ = std::thread(&ElementStream::Run, stream.get());
  WS_RETURN_IF_ERROR(stream->NextChunk().status());
  stream->opening_ = stream->chunk_->others;
  stream->handed_.position = *stream->chunk_->start;
  return stream;
}

void ElementStream::AddStates(std::span<const std::string_view> states, Request& origin) {
  // The server reads only the snapshot of the first of the ranks that are furthest behind.
  const auto needed = std::ranges::min_element(states, {}, [](std::string_view state) {
    return PositionAtEnd(state).value_or(IteratorPosition()).steps;
  });
  std::string sizes;
  for (auto next = states.begin(); next != states.end(); ++next) {
    const bool is_whole = next == needed || next->size() < sizeof(IteratorPosition);
    const std::string_view state = next->substr(is_whole ? 0 : SnapshotOf(*next).size());
    origin.AddArray({kStates}, AsBytes(state));
    AppendLittleEndian(uint64_t{state.size()}, sizes);
  }
  origin.AddField({kStateSizes}, sizes);
}

std::string ElementStream::times() {
  const std::lock_guard lock(mutex_);
  return times_;
}

absl::StatusOr<bool> ElementStream::Next() {
  if (handed_.position.has_ended != 0) return false;
  if (process_ != getpid())
    return FailedPrecondition("an iterator cannot be used in a forked process; make it there");
  if (is_closed_) return FailedPrecondition("the iterator is closed");
  while (!IsReady()) {
    WS_ASSIGN_OR_RETURN(const bool has_chunk, NextChunk());
    if (has_chunk) continue;
    handed_.position.has_ended = 1;
    Close();
    return false;
  }
  ++next_;
  ++handed_.position.steps;
  return true;
}

std::span<const ElementChunk::Array> ElementStream::arrays() const {
  const size_t count = chunk_->arrays.size() / chunk_->num_elements;
  return std::span(chunk_->arrays).subspan((next_ - 1) * count, count);
}

std::optional<int64_t> ElementStream::global_rows() const {
  return next_ > 0 && next_ <= chunk_->global_rows.size()
             ? std::optional(chunk_->global_rows[next_ - 1])
             : std::nullopt;
}

absl::StatusOr<bool> ElementStream::NextChunk() {
  std::unique_lock lock(mutex_);
  const auto start = Clock::now();
  while (queue_.empty()) {
    if (is_closed_) return FailedPrecondition("the iterator is closed");
    if (outcome_) return outcome_->ok() ? absl::StatusOr<bool>(false) : *outcome_;
    if (!std::exchange(is_starved_, true)) changed_.notify_all();
    if (changed_.wait_for(lock, std::chrono::milliseconds(100)) == std::cv_status::no_timeout ||
        is_closed_)
      continue;
    const ConnectOptions options = connection_->options_;
    if (options.timeout && Clock::now() - start > *options.timeout) {
      return absl::DeadlineExceededError(fmt::format(
          "no element came within the timeout of {} seconds", options.timeout->count()));
    }
    lock.unlock();  // The check may wait for a thread that is closing the stream.
    if (options.interrupted && options.interrupted()) return Cancelled("interrupted");
    lock.lock();
  }
  is_starved_ = false;
  chunk_ = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= chunk_->memory();
  changed_.notify_all();
  next_ = 0;
  if (chunk_->is_snapshot) handed_.snapshot = chunk_;
  return true;
}

void ElementStream::Close() {
  if (process_ != getpid()) return;
  std::call_once(joined_, [&] {
    {
      const std::lock_guard lock(mutex_);
      is_closed_ = true;
      if (call_) call_->Cancel();
      changed_.notify_all();
    }
    thread_.join();
    SetCall(nullptr);
    std::shared_ptr<Connection> released;  // A private server ends with it.
    const std::lock_guard lock(mutex_);
    queue_.clear();
    released = std::move(connection_);
  });
}

void ElementStream::SetCall(std::unique_ptr<ClientStream> call) {
  const std::lock_guard lock(mutex_);
  call_.swap(call);
  if (call_ && is_closed_) call_->Cancel();
}

absl::Status ElementStream::Connect(Channel& channel) {
  WS_ASSIGN_OR_RETURN(auto call,
                      channel.StartCall("DatasetService/Iterate", std::nullopt, nullptr));
  const bool reconnects = call_ != nullptr;  // Even the first reply may have been lost.
  SetCall(std::move(call));
  Request origin = received_.snapshot ? Request(std::string()) : origin_;
  const std::string state = received_.snapshot ? received_.State() : "";
  if (received_.snapshot) AddStates(std::array<std::string_view, 1>{state}, origin);
  origin.AddMessage((reconnects ? EncodeField(kReconnects, 1) : "") + EncodeField(kIsComplete, 1));
  // If the call has ended early, its status will say why.
  if (pipeline_.SendTo(*call_).ok()) origin.SendTo(*call_).IgnoreError();
  WS_ASSIGN_OR_RETURN(const std::shared_ptr<const ElementChunk> first,
                      ElementChunk::Receive(*call_));
  if (!first || !first->start || !first->is_snapshot) {
    const absl::Status status = first ? absl::OkStatus() : call_->Finish();
    if (status.ok()) return Internal("the server did not start the iterator");
    return IsDropped(status) ? Unavailable("{}", MessageOf(status)) : status;
  }
  received_ = {first, *first->start};
  const std::lock_guard lock(mutex_);
  queued_bytes_ += queue_.emplace_back(first)->memory();
  changed_.notify_all();
  return absl::OkStatus();
}

absl::Status ElementStream::ReceiveAll() {
  while (true) {
    WS_ASSIGN_OR_RETURN(const std::shared_ptr<const ElementChunk> chunk,
                        ElementChunk::Receive(*call_));
    if (!chunk) {
      const absl::Status status = call_->Finish();
      return status.ok() ? Internal("the server ended the iterator early") : status;
    }
    if (chunk->is_snapshot) received_.snapshot = chunk;
    received_.position.steps += chunk->num_elements;
    std::unique_lock lock(mutex_);
    if (!chunk->times.empty()) times_ = chunk->times;
    queued_bytes_ += queue_.emplace_back(chunk)->memory();
    changed_.notify_all();
    if (chunk->is_last) return absl::OkStatus();
    changed_.wait(lock, [&] { return queued_bytes_ < kMaxQueuedBytes || is_closed_; });
  }
}

void ElementStream::Run() {
  for (int drops = 0;;) {
    absl::Status status =
        connection_->Retry([&] { return is_closed_.load(); }, pipeline_.group(),
                           [&](Channel& channel, const Interrupted&) { return Connect(channel); });
    const bool was_connected = status.ok();
    const uint64_t steps_before = received_.position.steps;
    if (was_connected) status = ReceiveAll();
    if (received_.position.steps != steps_before) drops = 0;
    std::unique_lock lock(mutex_);
    if (is_closed_) return;
    if (was_connected && IsDropped(status) && ++drops < kMostDropsInARow) continue;
    // Time spent waiting for the server or for other ranks only counts while the trainer waits too.
    const bool is_a_wait = IsDropped(status) || absl::IsDeadlineExceeded(status);
    if (is_a_wait && received_.snapshot && !(is_starved_ && queue_.empty())) {
      changed_.wait(lock, [&] { return (is_starved_ && queue_.empty()) || is_closed_; });
      continue;
    }
    outcome_ = status;
    changed_.notify_all();
    return;
  }
}

}  // namespace warmstore
