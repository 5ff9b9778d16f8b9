#pragma once

#include <future>
#include <map>

#include "client/cpp/client.h"

namespace warmstore {

// Fetches a large tensor a window at a time, and small ones many to a window. The next window
// arrives while this one is written.
class Client::Fetcher {
 public:
  Fetcher(Client client, v1::ShowResponse shown)
      : client_(std::move(client)), shown_(std::move(shown)) {}

  const v1::ShowResponse& shown() const { return shown_; }

  absl::Status Write(int index, ByteSink& sink);

 private:
  struct Place {
    auto operator<=>(const Place&) const = default;

    int tensor = 0;
    uint64_t byte = 0;
  };

  struct Window {
    std::map<Place, Buffer> parts;
    std::optional<Place> next;  // Unset if nothing that fits a window follows.
  };

  // Writers take the tensors of one width in their saved order, so each width is read ahead.
  struct Lane {
    Window current;
    std::future<absl::StatusOr<Window>> ahead;
  };

  absl::Status MoveTo(Place place, Lane& lane) const;
  absl::StatusOr<Window> Fetch(Place first, size_t most_parts) const;

  Client client_;
  v1::ShowResponse shown_;
  std::map<int, Lane> lanes_by_bits_;  // Last, as its threads use the others.
};

}  // namespace warmstore
