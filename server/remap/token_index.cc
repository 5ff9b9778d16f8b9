#include "server/remap/token_index.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "tensor/cache.h"
#include "tensor/parallel.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr size_t kBatch = 64;
constexpr size_t kTokensPerThread = 1 << 15;

// A slot holds 24 bits of its token's hash above the token's id plus one, or 0.
constexpr int kIdBits = 40;
constexpr uint64_t kIdMask = (uint64_t{1} << kIdBits) - 1;

// A sparser table is faster, and a large one cannot afford to be.
size_t SlotsFor(size_t tokens) {
  return tokens + std::max(tokens / 3, std::min<size_t>(tokens, 1 << 22)) + 1;
}

uint64_t TagOf(uint64_t hash) { return hash << kIdBits; }
bool HasTag(uint64_t slot, uint64_t hash) { return (slot & ~kIdMask) == TagOf(hash); }
int64_t IdIn(uint64_t slot) { return static_cast<int64_t>(slot & kIdMask) - 1; }

struct TextKeys {
  explicit TextKeys(const Vocabulary& vocabulary) : text(vocabulary.text) {}
  std::string_view operator[](size_t id) const { return text[id]; }
  uint64_t Hash(size_t id, uint64_t seed) const {
    return XXH3_64bits_withSeed(text[id].data(), text[id].size(), seed);
  }
  void PrefetchEntry(size_t id) const {
    Prefetch(&text.ends()[id == 0 ? 0 : id - 1]);
    Prefetch(&text.ends()[id]);
  }
  // memcmp reads 32 bytes of even a short token.
  void PrefetchBytes(size_t id) const {
    Prefetch(text[id].data());
    Prefetch(text[id].data() + 31);
  }

  const StringColumn& text;
};

struct IntegerKeys {
  explicit IntegerKeys(const Vocabulary& vocabulary) : ids(vocabulary.ids()) {}
  int64_t operator[](size_t id) const { return ids[id]; }
  uint64_t Hash(size_t id, uint64_t seed) const {
    return XXH3_64bits_withSeed(&ids[id], sizeof(int64_t), seed);
  }
  void PrefetchEntry(size_t id) const { Prefetch(&ids[id]); }
  void PrefetchBytes(size_t /*id*/) const {}

  std::span<const int64_t> ids;
};

// Open addressing with linear probing. `Slot` is const for look-ups.
template <typename Keys, typename Slot>
class Table {
 public:
  Table(const Vocabulary& vocabulary, std::span<Slot> slots, uint64_t seed)
      : keys_(vocabulary), slots_(slots), seed_(seed) {}

  // Safe to run on several threads. Returns whether it met a duplicate.
  bool Insert(size_t begin, size_t end, TokenIndex::Keep keep) const {
    bool met_duplicate = false;
    std::array<uint64_t, kBatch> hashes;
    for (size_t first = begin; first < end; first += kBatch) {
      const size_t count = std::min(kBatch, end - first);
      HashAndPrefetch(keys_, first, std::span(hashes).first(count));
      for (size_t i = 0; i < count; ++i) met_duplicate |= InsertOne(first + i, hashes[i], keep);
    }
    return met_duplicate;
  }

  void Find(const Keys& wanted, size_t first, std::span<int64_t> ids) const {
    std::array<uint64_t, kBatch> hashes;
    std::array<size_t, kBatch> places;
    for (; !ids.empty(); first += kBatch) {
      const size_t count = std::min(kBatch, ids.size());
      HashAndPrefetch(wanted, first, std::span(hashes).first(count));
      for (size_t i = 0; i < count; ++i) {
        places[i] = NextCandidate(Home(hashes[i]), hashes[i]);
        ids[i] = IdIn(slots_[places[i]]);
        if (ids[i] >= 0) keys_.PrefetchEntry(ids[i]);
      }
      for (size_t i = 0; i < count; ++i) {
        if (ids[i] >= 0) keys_.PrefetchBytes(ids[i]);
      }
      for (size_t i = 0; i < count; ++i) {
        while (ids[i] >= 0 && keys_[ids[i]] != wanted[first + i]) {
          places[i] = NextCandidate(After(places[i]), hashes[i]);
          ids[i] = IdIn(slots_[places[i]]);
        }
      }
      ids = ids.subspan(count);
    }
  }

 private:
  size_t Home(uint64_t hash) const {
    return static_cast<size_t>(static_cast<__uint128_t>(hash) * slots_.size() >> 64);
  }
  size_t After(size_t place) const { return place + 1 == slots_.size() ? 0 : place + 1; }

  void HashAndPrefetch(const Keys& keys, size_t first, std::span<uint64_t> hashes) const {
    for (size_t i = 0; i < hashes.size(); ++i) {
      hashes[i] = keys.Hash(first + i, seed_);
      Prefetch(&slots_[Home(hashes[i])]);
    }
  }

  // The first slot from `place` on that is empty or has the hash's tag.
  size_t NextCandidate(size_t place, uint64_t hash) const {
    while (slots_[place] != 0 && !HasTag(slots_[place], hash)) place = After(place);
    return place;
  }

  bool InsertOne(size_t id, uint64_t hash, TokenIndex::Keep keep) const {
    const uint64_t mine = TagOf(hash) | (id + 1);
    for (size_t place = Home(hash);; place = After(place)) {
      const std::atomic_ref<uint64_t> slot(slots_[place]);
      uint64_t theirs = slot.load(std::memory_order_relaxed);
      if (theirs == 0 && slot.compare_exchange_strong(theirs, mine, std::memory_order_relaxed)) {
        return false;
      }
      if (!HasTag(theirs, hash) || keys_[IdIn(theirs)] != keys_[id]) continue;
      while ((keep == TokenIndex::Keep::kFirst ? mine < theirs : mine > theirs) &&
             !slot.compare_exchange_weak(theirs, mine, std::memory_order_relaxed)) {
      }
      return true;
    }
  }

  Keys keys_;
  std::span<Slot> slots_;
  uint64_t seed_;
};

template <typename Use>
void WithKeysOf(const Vocabulary& vocabulary, const Use& use) {
  if (vocabulary.ids().empty()) {
    use(TextKeys(vocabulary));
  } else {
    use(IntegerKeys(vocabulary));
  }
}

}  // namespace

// The seed is random so that no vocabulary can be made to collide.
TokenIndex::TokenIndex(const Vocabulary& vocabulary, size_t count, Keep keep)
    : vocabulary_(vocabulary),
      count_(count),
      seed_(LoadUnaligned<uint64_t>(RandomId().data())),
      slots_(SlotsFor(count) * sizeof(uint64_t)) {
  const std::span<uint64_t> slots = slots_.As<uint64_t>();
  ParallelFor(slots.size(), 8 * kTokensPerThread, [&](size_t begin, size_t end) {
    std::ranges::fill(slots.subspan(begin, end - begin), 0);
  });
  std::atomic<bool> has_duplicates = false;
  WithKeysOf(vocabulary, [&]<typename Keys>(const Keys&) {
    const Table<Keys, uint64_t> table(vocabulary, slots, seed_);
    ParallelFor(count, kTokensPerThread, [&](size_t begin, size_t end) {
      if (table.Insert(begin, end, keep)) has_duplicates = true;
    });
  });
  has_duplicates_ = has_duplicates;
}

std::optional<TokenIndex::Duplicate> TokenIndex::FirstDuplicate() const {
  if (!has_duplicates_) return std::nullopt;
  std::vector<int64_t> ids(count_);
  Find(vocabulary_, 0, ids);
  int64_t id = 0;
  while (ids[id] == id) ++id;
  return Duplicate{ids[id], id};
}

void TokenIndex::Find(const Vocabulary& wanted, size_t first, std::span<int64_t> ids) const {
  WithKeysOf(wanted, [&]<typename Keys>(const Keys& keys) {
    const Table<Keys, const uint64_t> table(vocabulary_, slots_.As<uint64_t>(), seed_);
    ParallelFor(ids.size(), kTokensPerThread, [&](size_t begin, size_t end) {
      table.Find(keys, first + begin, ids.subspan(begin, end - begin));
    });
  });
}

}  // namespace warmstore
