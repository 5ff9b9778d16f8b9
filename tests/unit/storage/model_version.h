// Versions in memory, and the ways of saving and reading them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "storage/store.h"
#include "tests/unit/storage/model_array.h"

namespace warmstore {

using Version = std::map<std::string, ModelArray>;  // By tensor name.

// A table, some strings and `scalars` scalars, which all depend on `seed`.
Version SmallVersion(uint64_t seed, int scalars = 1);

// Saves through Saving, with cuts and message boundaries that depend on `seed`.
absl::Status SaveVersion(Store& store, const std::string& ref, const Version& version,
                         uint64_t seed, const std::string& id = "");
absl::StatusOr<Version> ReadVersion(VersionReader& reader);
absl::StatusOr<Version> ReadVersion(Store& store, const std::string& ref);

// What an incremental save changes of its base.
struct Increment {
  struct Rows {
    std::vector<int64_t> ids;
    ModelArray values;
  };

  // Gives random values to the ascending `ids` of the base's table `name`.
  void UpdateRows(const Version& base, const std::string& name, const std::vector<int64_t>& ids,
                  Dice& dice);
  Version AppliedTo(Version base) const;

  Version given;
  std::map<std::string, Rows> updates;
};

absl::Status SaveIncrement(Store& store, const std::string& ref, const std::string& base,
                           const Increment& increment, uint64_t seed = 0);

// All that one rank sends, as one message.
struct RankMessage {
  // Passes it to a Take function.
  template <typename Take>
  absl::Status SendTo(const Take& take) const {
    const Bytes bytes = AsBytes(payload);
    return take(request, std::span<const Bytes>(&bytes, 1));
  }

  v1::SaveRequest request;
  std::string payload;
};

// Deals random slices out to the ranks. What is in one piece is sent by all.
std::vector<RankMessage> DealToRanks(const std::string& ref, const Version& version, int world_size,
                                     uint64_t seed);

// Plays the ranks of one Round in turn, so that their I/O calls have a fixed order.
absl::Status SaveByRanks(Store& store, const std::vector<RankMessage>& ranks);

inline absl::Status GoOn() { return absl::OkStatus(); }

}  // namespace warmstore
