// Stages that choose or repeat elements, and leave each as it is.

#include <algorithm>

#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

DatasetType Like(const DatasetType& input, int64_t cardinality) {
  return {input.leaves, cardinality};
}

// Drops `skip` elements, then yields up to `take`, with `gap` dropped after each.
struct Selection {
  int64_t skip = 0;
  int64_t take = INT64_MAX;
  int64_t gap = 0;
};

struct Selecting {
  bool Next(Element& out) {
    if (left.take == 0) return false;
    for (; left.skip > 0; --left.skip) {
      if (!input.Next(out)) return false;
    }
    left.skip = left.gap;
    --left.take;
    return input.Next(out);
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    archive.Number(left.skip);
    archive.Number(left.take);
  }

  Iterator input;
  Selection left;
};

Compiled Select(Site& site, int64_t cardinality,
                const std::function<Selection(const Dataset&)>& choose) {
  const Stage::Indexer index = [choose](const Dataset& self, Context context) -> Table {
    const Selection chosen = choose(self);
    Table input = self.IndexInput(0, context);
    const int64_t size =
        input.size <= chosen.skip ? 0 : (input.size - chosen.skip - 1) / (chosen.gap + 1) + 1;
    return {std::min(size, chosen.take), [chosen, at = std::move(input.at)](int64_t i) {
              return at(chosen.skip + i * (chosen.gap + 1));
            }};
  };
  return site.MakeDataset(
      Like(site.Input(0), cardinality),
      [choose](const Dataset& self, Context context) -> Iterator {
        return Selecting{self.OpenInput(0, context), choose(self)};
      },
      site.Input(0).is_indexable ? index : nullptr);
}

// A negative count means all.
int64_t CountOrAll(const Dataset& self) {
  const int64_t count = ToInt(self.inputs[1].values);
  return count < 0 ? INT64_MAX : count;
}

Compiled Take(Site& site) {
  const std::optional<int64_t> count = site.Count(1);
  int64_t size = count ? site.Input(0).cardinality : kUnknownCount;
  if (count == 0 || (count > 0 && size != kUnknownCount))
    size = size < 0 ? *count : std::min(size, *count);
  return Select(site, size,
                [](const Dataset& self) { return Selection{.take = CountOrAll(self)}; });
}

Compiled Skip(Site& site) {
  const std::optional<int64_t> count = site.Count(1);
  int64_t size = count ? site.Input(0).cardinality : kUnknownCount;
  if (size >= 0) size = *count < 0 ? 0 : std::max<int64_t>(0, size - *count);
  return Select(site, size,
                [](const Dataset& self) { return Selection{.skip = CountOrAll(self)}; });
}

Compiled Shard(Site& site) {
  const int64_t shards = site.Int("num_shards");
  const int64_t index = site.Int("index");
  if (index < 0 || index >= shards) Refuse("there is no shard {} among {}", index, shards);
  const int64_t size = site.Input(0).cardinality;
  return Select(site, size < 0 ? size : size / shards + (index < size % shards ? 1 : 0),
                [=](const Dataset&) { return Selection{.skip = index, .gap = shards - 1}; });
}

// Pipeline::Create reads the options, which hold for all stages.
Compiled WithOptions(Site& site) {
  return Select(site, site.Input(0).cardinality, [](const Dataset&) { return Selection(); });
}

struct Repeating {
  bool Next(Element& out) {
    while (!input.Next(out)) {
      // An endless repeat of nothing ends.
      if (epoch == epochs || (epochs == INT64_MAX && epoch > 0 && !has_yielded)) return false;
      input = self.OpenInput(0, context.Child(epoch++));
    }
    return has_yielded = true;
  }

  void Keep(Archive& archive) {
    archive.Number(epoch, epochs);
    archive.Number(has_yielded);
    if (archive.restores() && epoch > 1) input = self.OpenInput(0, context.Child(epoch - 1));
    archive.Input(input);
  }

  const Dataset& self;
  Context context;
  int64_t epochs;
  int64_t epoch = 0;
  bool has_yielded = false;
  Iterator input;
};

Compiled Repeat(Site& site) {
  const std::optional<int64_t> count = site.Count(1);
  int64_t size = count ? site.Input(0).cardinality : kUnknownCount;
  if (count == 0 || size == 0) {
    size = 0;
  } else if (count && *count < 0) {
    size = kInfinite;
  } else if (size > 0 && __builtin_mul_overflow(size, *count, &size)) {
    size = kUnknownCount;
  }
  return site.MakeDataset(Like(site.Input(0), size),
                          [](const Dataset& self, Context context) -> Iterator {
                            Repeating state{self, context, CountOrAll(self)};
                            if (state.epochs > 0)
                              state.input = self.OpenInput(0, context.Child(state.epoch++));
                            return state;
                          });
}

struct Cached {
  std::vector<Element> elements;
  Holding holding;
};

// Only a pass that goes from the beginning to the end is kept.
struct Caching {
  bool Next(Element& out) {
    if (whole) {
      if (next == whole->elements.size()) return false;
      out = whole->elements[next++];
      return true;
    }
    if (!input.Next(out)) {
      const std::lock_guard lock(self.memo_mutex);
      if (filling) self.memo = std::move(filling);
      return false;
    }
    if (filling) filling->holding.Add(filling->elements.emplace_back(out));
    ++next;
    return true;
  }

  // A state holds no cached element. Restoring a later pass fills the cache again.
  void Keep(Archive& archive) {
    bool replays = whole != nullptr;
    size_t position = next;
    archive.Number(replays);
    archive.Number(position);
    if (archive.restores() && !replays) {
      OpenInput();
      next = position;
      if (next > 0) filling.reset();
    }
    if (!replays) archive.Input(input);
    for (Element skipped; next < position;) archive.Expect(Next(skipped));
  }

  void OpenInput() {
    whole.reset();
    // With one key for every pass, it makes no difference which of them is kept.
    input = self.OpenInput(0, {context.run, context.run->epoch});
    filling = std::make_shared<Cached>(Cached{{}, Holding(context, Holding::kUnsaved)});
  }

  const Dataset& self;
  Context context;
  std::shared_ptr<const Cached> whole;
  std::shared_ptr<Cached> filling;
  Iterator input;
  size_t next = 0;
};

Compiled Cache(Site& site) {
  return site.MakeDataset(Like(site.Input(0), site.Input(0).cardinality),
                          [](const Dataset& self, Context context) -> Iterator {
                            const std::lock_guard lock(self.memo_mutex);
                            Caching state{self, context,
                                          std::static_pointer_cast<const Cached>(self.memo)};
                            if (!state.whole) state.OpenInput();
                            return state;
                          });
}

}  // namespace

std::vector<Op> OrderingOps() {
  return {{"take", Take},     {"skip", Skip},  {"shard", Shard}, {"with_options", WithOptions},
          {"repeat", Repeat}, {"cache", Cache}};
}

}  // namespace warmstore::pipeline
