#pragma once

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "client/transport/connection.h"
#include "client/transport/element_chunk.h"

namespace warmstore {

// A place in an iterator, which is cheap to keep.
struct IteratorMark {
  std::string State() const { return JoinState(AsText(AsBytes(snapshot->bytes)), position); }

  std::shared_ptr<const ElementChunk> snapshot;
  IteratorPosition position;
};

// Receives an iterator's elements ahead of their use, and outlives the server
// by asking a new one to go on. For one thread at a time, but for Close.
class ElementStream {
 public:
  // In a forked child, where its thread does not exist, it is left alone.
  struct Deleter {
    void operator()(ElementStream* stream) const {
      if (stream->process_ == getpid()) delete stream;
    }
  };
  using Pointer = std::unique_ptr<ElementStream, Deleter>;

  // Both are parts of an IterateRequest. `origin` has any states, or what to resume
  // from. The memory that `pipeline` borrows must outlive the stream.
  static absl::StatusOr<Pointer> Open(std::shared_ptr<Connection> connection, Request pipeline,
                                      Request origin);
  static void AddStates(std::span<const std::string_view> states, Request& origin);
  ~ElementStream() { Close(); }

  // Serialized IterateResponses: the description with the start, and the latest times.
  const std::string& opening() const { return opening_; }
  std::string times();

  // Whether Next will return at once.
  bool IsReady() const { return chunk_ && next_ < chunk_->num_elements; }
  // Moves on to the next element. Gives false at the end.
  absl::StatusOr<bool> Next();
  // Its arrays last as long as its chunk.
  std::span<const ElementChunk::Array> arrays() const;
  const std::shared_ptr<const ElementChunk>& chunk() const { return chunk_; }
  std::optional<int64_t> global_rows() const;

  const IteratorMark& mark() const { return handed_; }
  void Close();

 private:
  ElementStream(std::shared_ptr<Connection> connection, Request pipeline, Request origin)
      : connection_(std::move(connection)),
        pipeline_(std::move(pipeline)),
        origin_(std::move(origin)) {}

  absl::StatusOr<bool> NextChunk();

  // These run on its own thread.
  void Run();
  absl::Status Connect(Channel& channel);
  absl::Status ReceiveAll();
  void SetCall(std::unique_ptr<ClientStream> call);

  const pid_t process_ = getpid();
  std::shared_ptr<Connection> connection_;
  const Request pipeline_;
  const Request origin_;
  IteratorMark received_;

  std::string opening_;
  IteratorMark handed_;
  std::shared_ptr<const ElementChunk> chunk_;
  size_t next_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<ClientStream> call_;
  std::deque<std::shared_ptr<const ElementChunk>> queue_;
  size_t queued_bytes_ = 0;
  std::string times_;
  std::optional<absl::Status> outcome_;
  bool is_starved_ = false;
  std::atomic<bool> is_closed_ = false;
  std::once_flag joined_;
  std::thread thread_;
};

}  // namespace warmstore
