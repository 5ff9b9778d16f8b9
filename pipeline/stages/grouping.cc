// Stages that sort elements by a key.

#include <algorithm>
#include <map>

#include "pipeline/stages/batcher.h"

namespace warmstore::pipeline {
namespace {

int64_t CallForInt(const Closure& function, std::span<const Leaf> arguments) {
  return ToInt(function(arguments)[0].values);
}

const Spec kKey{DType::kInt64, Shape()};

// As in tf.data, the groups of an endless input are taken to be endless.
int64_t CountOfGroups(const Site& site) {
  return site.Input(0).cardinality == kInfinite ? kInfinite : kUnknownCount;
}

// Lists a map's entries in the order of their keys.
template <typename Value, typename KeepValue>
void KeepByKey(Archive& archive, std::map<int64_t, Value>& entries, const KeepValue& keep) {
  size_t count = entries.size();
  archive.Number(count);
  auto entry = entries.begin();
  for (; count > 0; --count, ++entry) {
    int64_t key = archive.restores() ? 0 : entry->first;
    archive.Key(key);
    archive.Expect(!entries.contains(key));
    entry = entries.try_emplace(key).first;
    keep(key, entry->second);
  }
}

// Collects each key's elements until there are enough. What is left at the end
// comes out in the order of the keys.
struct Groups {
  struct Group {
    int64_t key;
    int64_t size;
    std::vector<Element> elements;
  };

  template <typename KeyOf, typename SizeOf>
  std::optional<Group> Next(const KeyOf& key_of, const SizeOf& size_of) {
    for (Element element; input.Next(element);) {
      const int64_t key = key_of(element);
      const auto [group, is_new] = open.try_emplace(key, Group{key});
      if (is_new) group->second.size = size_of(key);
      if (group->second.size < 1)
        Refuse("the window size of key {} is {}, but must be at least 1", key, group->second.size);
      holding.Add(element);
      group->second.elements.push_back(std::move(element));
      if (std::ssize(group->second.elements) == group->second.size) return Close(group);
    }
    return open.empty() ? std::nullopt : std::optional(Close(open.begin()));
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    KeepByKey(archive, open, [&](int64_t key, Group& group) {
      group.key = key;
      archive.Number(group.size);
      archive.Many(group.elements, archive.input_leaves(), &holding);
      archive.Expect(!group.elements.empty() && std::ssize(group.elements) < group.size);
    });
  }

  Group Close(std::map<int64_t, Group>::iterator place) {
    Group group = std::move(open.extract(place).mapped());
    for (const Element& element : group.elements) holding.Remove(element);
    return group;
  }

  Iterator input;
  Holding holding;
  std::map<int64_t, Group> open;
};

struct ReducingWindows {
  bool Next(Element& out) {
    while (!reduced.Next(out)) {
      auto group = groups.Next(
          [&](const Element& element) { return CallForInt(self.functions[0], element); },
          [&](int64_t key) { return CallForInt(self.functions[2], Element{Array::Int64(key)}); });
      if (!group) return false;
      const Element arguments = {Array::Int64(group->key),
                                 DatasetOf(std::move(group->elements), contents, context)};
      reduced = self.functions[1](arguments)[0].dataset->Open(context.Child(++num_windows));
    }
    return true;
  }

  void Keep(Archive& archive) {
    groups.Keep(archive);
    archive.Number(num_windows);
    archive.Inner(reduced);
  }

  const Dataset& self;
  Context context;
  Stage& contents;
  Groups groups;
  Iterator reduced;
  uint64_t num_windows = 0;
};

Compiled GroupByWindow(Site& site) {
  const Specs& leaves = site.Input(0).leaves;
  site.CompileCounter(0, leaves, "key_func");
  site.CompileCounter(2, {kKey}, "window_size_func");
  const DatasetType type{site.CompileDatasetMaker(1, {kKey, SpecOf(DatasetType{leaves})}).leaves,
                         CountOfGroups(site)};
  return site.MakeDataset(
      type,
      [&contents = site.NewStage("a group", leaves)](const Dataset& self,
                                                     Context context) -> Iterator {
        return ReducingWindows{
            self, context, contents, {self.OpenInput(0, context.Child(0)), Holding(context)}};
      });
}

struct Buckets {
  std::vector<int64_t> boundaries;
  std::vector<int64_t> batch_sizes;
  bool pads_to_boundary;
  bool drops_remainder;
  Batcher batcher;
};

struct Bucketing {
  int64_t BucketOf(const Element& element) const {
    const int64_t length = CallForInt(length_of, element);
    const int64_t bucket =
        std::ranges::upper_bound(buckets.boundaries, length) - buckets.boundaries.begin();
    if (buckets.pads_to_boundary && bucket == std::ssize(buckets.boundaries)) {
      Refuse("with pad_to_bucket_boundary, a length of {} must be below the last boundary", length);
    }
    return bucket;
  }

  bool Next(Element& out) {
    while (const auto group =
               groups.Next([&](const Element& element) { return BucketOf(element); },
                           [&](int64_t bucket) { return buckets.batch_sizes[bucket]; })) {
      if (buckets.drops_remainder && std::ssize(group->elements) < group->size) continue;
      out = buckets.batcher.Batch(group->elements, buckets.pads_to_boundary
                                                       ? buckets.boundaries[group->key] - 1
                                                       : kUnknownLength);
      return true;
    }
    return false;
  }

  void Keep(Archive& archive) {
    groups.Keep(archive);
    const auto num_buckets = buckets.boundaries.size() + (buckets.pads_to_boundary ? 0 : 1);
    for (const auto& [bucket, group] : groups.open)
      archive.Expect(static_cast<size_t>(bucket) < num_buckets);
  }

  const Buckets& buckets;
  const Closure& length_of;
  Groups groups;
};

Compiled BucketBySequenceLength(Site& site) {
  site.CompileCounter(0, site.Input(0).leaves, "element_length_func");
  const bool pads = site.Int("no_padding") == 0;
  const Buckets buckets{
      site.attribute("bucket_boundaries").ints, site.attribute("bucket_batch_sizes").ints,
      pads && site.Int("pad_to_bucket_boundary") != 0, site.Int("drop_remainder") != 0,
      Batcher(site, pads ? Batcher::Mode::kPad : Batcher::Mode::kStack)};
  if (buckets.batch_sizes.size() != buckets.boundaries.size() + 1 ||
      std::ranges::min(buckets.batch_sizes) < 1) {
    Refuse("{} bucket_boundaries need {} positive bucket_batch_sizes", buckets.boundaries.size(),
           buckets.boundaries.size() + 1);
  }
  if (!std::ranges::is_sorted(buckets.boundaries)) Refuse("bucket_boundaries must ascend");
  return site.MakeDataset({.leaves = buckets.batcher.SpecsFor(kUnknownLength),
                           .cardinality = CountOfGroups(site),
                           .batch_sizes = buckets.batch_sizes},
                          [buckets](const Dataset& self, Context context) -> Iterator {
                            return Bucketing{buckets,
                                             self.functions[0],
                                             {self.OpenInput(0, context), Holding(context)}};
                          });
}

struct Reducing {
  enum Role : uint8_t { kKeyOf, kInit, kReduce, kFinalize };

  bool Next(Element& out) {
    while (input.Next(out)) {
      const int64_t key = CallForInt(functions[kKeyOf], out);
      const auto [place, is_new] = states.try_emplace(key);
      Element& state = place->second;
      if (is_new) holding.Add(state = functions[kInit](Element{Array::Int64(key)}));
      holding.Remove(state);
      std::ranges::move(out, std::back_inserter(state));
      holding.Add(state = functions[kReduce](state));
    }
    if (states.empty()) return false;
    holding.Remove(states.begin()->second);
    out = functions[kFinalize](states.extract(states.begin()).mapped());
    return true;
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    KeepByKey(archive, states, [&](int64_t, Element& state) {
      archive.One(state, state_specs);
      if (archive.restores()) holding.Add(state);
    });
  }

  Iterator input;
  Holding holding;
  const Specs& state_specs;
  const std::vector<Closure>& functions;
  std::map<int64_t, Element> states;
};

Compiled GroupByReducer(Site& site) {
  const Specs& leaves = site.Input(0).leaves;
  site.CompileCounter(Reducing::kKeyOf, leaves, "key_func");
  // The state's shape may change with each step, so less is assumed of it until that holds.
  Specs state = site.CompileFunction(Reducing::kInit, {kKey});
  for (Specs assumed; assumed != state || assumed.empty();) {
    assumed = state;
    Specs arguments = state;
    arguments.insert(arguments.end(), leaves.begin(), leaves.end());
    state = Relax(state, site.CompileFunction(Reducing::kReduce, arguments));
    if (state.empty()) break;
  }
  if (std::ranges::count(state, Kind::kDataset, &Spec::kind) > 0)
    Refuse("a reducer's state cannot hold a dataset");
  return site.MakeDataset({site.CompileFunction(Reducing::kFinalize, state)},
                          [state](const Dataset& self, Context context) -> Iterator {
                            return Reducing{self.OpenInput(0, context), Holding(context), state,
                                            self.functions};
                          });
}

}  // namespace

std::vector<Op> GroupingOps() {
  return {{"group_by_window", GroupByWindow},
          {"bucket_by_sequence_length", BucketBySequenceLength},
          {"group_by_reducer", GroupByReducer}};
}

}  // namespace warmstore::pipeline
