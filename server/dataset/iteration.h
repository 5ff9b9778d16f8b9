#pragma once

#include <functional>
#include <span>

#include "server/dataset/element_writer.h"
#include "server/dataset/exchanges.h"
#include "server/dataset/groups.h"
#include "server/dataset/server_environment.h"

namespace warmstore {

struct DatasetLimits {
  size_t iterator_bytes;
  size_t offsets_bytes;  // For the cache of where files' records start.
  size_t exchange_bytes;
  double idle_seconds;
  double snapshot_spacing;
};

// What all Iterate and Exchange calls share.
struct Datasets {
  Datasets(Store& own_store, DataRoot& root, DatasetLimits own_limits)
      : store(own_store),
        limits(own_limits),
        environment(store, root, limits.offsets_bytes),
        groups(limits.iterator_bytes / 4, limits.idle_seconds, store.backend().bucket() != nullptr),
        exchanges(limits.exchange_bytes) {}

  Store& store;
  const DatasetLimits limits;
  ServerEnvironment environment;
  Groups groups;
  Exchanges exchanges;
};

// One Iterate call.
class Iteration {
 public:
  Iteration(Datasets& datasets, MessageStream& stream, std::function<void()> cancel)
      : datasets_(datasets), stream_(stream), use_(datasets.groups, std::move(cancel)) {}

  absl::Status Take(v1::IterateRequest& part, std::span<const Bytes> payload);
  bool is_complete() const { return request_.is_complete(); }

  absl::Status Run(Feed::Proceed proceed);

 private:
  absl::StatusOr<Origin> FindOrigin();
  absl::StatusOr<std::unique_ptr<pipeline::Pipeline>> Compile(const stored::Deal& deal);
  absl::Status CheckSplit(const pipeline::DatasetType& type) const;
  absl::Status Stream(Feed& feed, Feed::Seat seat, Feed::Proceed proceed);
  absl::Status Send(const Step& step, std::deque<pipeline::Element>& parts);

  Datasets& datasets_;
  MessageStream& stream_;
  Groups::Use use_;
  ElementWriter writer_{stream_};
  v1::IterateRequest request_;
  MemoryCharge request_memory_;
  std::string graph_;
  std::string states_;
  std::shared_ptr<Buffer> constants_ = std::make_shared<Buffer>();
  pipeline::Specs leaves_;
};

}  // namespace warmstore
