// Stages that reorder elements at random. docs/format.md specifies their draws.

#include <bit>

#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

// The key of one pass.
auto KeyMaker(const Site& site) {
  return [seed = site.Seed(), reshuffles = site.Int("reshuffle_each_iteration", 1) != 0](
             Context context) { return RandomBits(seed, reshuffles ? context.key : 0); };
}

struct Shuffling {
  bool Next(Element& out) {
    while (std::ssize(buffer) < size && input.Next(out)) {
      holding.Add(out);
      buffer.push_back(std::move(out));
    }
    if (buffer.empty()) return false;
    const auto chosen =
        static_cast<size_t>(__uint128_t{RandomBits(key, draws++)} * buffer.size() >> 64);
    out = std::move(buffer[chosen]);
    if (chosen + 1 < buffer.size()) buffer[chosen] = std::move(buffer.back());
    buffer.pop_back();
    holding.Remove(out);
    return true;
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    archive.Number(draws);
    archive.Many(buffer, archive.leaves(), &holding);
  }

  Iterator input;
  Holding holding;
  int64_t size;
  uint64_t key;
  uint64_t draws = 0;
  std::vector<Element> buffer;
};

Compiled Shuffle(Site& site) {
  const std::optional<int64_t> size = site.Count(1);
  if (size && *size < 1 && *size != kUnknownCount)
    Refuse("buffer_size is {}, but must be at least 1", *size);
  const DatasetType type{site.Input(0).leaves, site.Input(0).cardinality,
                         /*is_shuffled=*/size != 1};
  return site.MakeDataset(
      type, [key_of = KeyMaker(site)](const Dataset& self, Context context) -> Iterator {
        // So that `shuffle(dataset.cardinality())` takes everything, as in tf.data.
        const bool takes_all = ToInt(self.inputs[1].values) == kUnknownCount;
        return Shuffling{self.OpenInput(0, context.Child(0)), Holding(context),
                         takes_all ? INT64_MAX : self.Count(1, "buffer_size", 1), key_of(context)};
      });
}

// A Feistel network over at least 8 bits, applied until the result is below `size`.
int64_t Permuted(uint64_t index, uint64_t size, uint64_t key) {
  constexpr int kRounds = 8;
  const int half = std::max(4, static_cast<int>(std::bit_width(size - 1) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    uint64_t left = index >> half;
    uint64_t right = index & mask;
    for (int round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (RandomBits(key, right * kRounds + round) & mask));
    }
    index = left << half | right;
  } while (index >= size);
  return static_cast<int64_t>(index);
}

Compiled GlobalShuffle(Site& site) {
  const DatasetType& input = site.Input(0);
  if (!input.is_indexable || input.cardinality == kInfinite) {
    Refuse(
        "its input must be finite and readable in any order: a source without compression, after "
        "which "
        "only map, take, skip and shard may come. Put other stages after it, or use shuffle");
  }
  return site.MakeTable(
      {input.leaves, input.cardinality, /*is_shuffled=*/true},
      [key_of = KeyMaker(site)](const Dataset& self, Context context) -> Table {
        Table table = self.IndexInput(0, context.Child(0));
        return {table.size, [size = table.size, at = std::move(table.at), key = key_of(context)](
                                int64_t i) { return at(Permuted(i, size, key)); }};
      });
}

}  // namespace

std::vector<Op> ShufflingOps() { return {{"shuffle", Shuffle}, {"global_shuffle", GlobalShuffle}}; }

}  // namespace warmstore::pipeline
