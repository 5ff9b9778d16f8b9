// Stages that make one element of several that follow one another.

#include <algorithm>
#include <deque>
#include <utility>

#include "pipeline/stages/batcher.h"

namespace warmstore::pipeline {
namespace {

struct Batching {
  bool Next(Element& out) {
    while (std::ssize(elements) < size && input.Next(out)) {
      holding.Add(out);
      elements.push_back(std::move(out));
    }
    if (elements.empty() || (drops_remainder && std::ssize(elements) < size)) return false;
    out = batcher.Batch(elements);
    elements.clear();
    holding.Clear();
    return true;
  }

  void Keep(Archive& archive) { archive.Input(input); }

  Iterator input;
  Holding holding;
  const Batcher& batcher;
  int64_t size;
  bool drops_remainder;
  std::vector<Element> elements;
};

template <Batcher::Mode Mode>
Compiled Batch(Site& site) {
  const Batcher batcher(site, Mode);
  const std::optional<int64_t> size = site.Count(1);
  if (size && *size < 1) Refuse("batch_size is {}, but must be at least 1", *size);
  const bool drops = site.Int("drop_remainder") != 0;
  int64_t count = site.Input(0).cardinality;
  if (count >= 0)
    count = size ? count / *size + (count % *size > 0 && !drops ? 1 : 0) : kUnknownCount;
  DatasetType type{batcher.SpecsFor(size && drops ? *size : kUnknownLength), count};
  type.batch_sizes = size ? std::vector{*size} : std::vector<int64_t>();
  return site.MakeDataset(type, [=](const Dataset& self, Context context) -> Iterator {
    return Batching{self.OpenInput(0, context), Holding(context), batcher,
                    self.Count(1, "batch_size", 1), drops};
  });
}

struct Windowing {
  bool Next(Element& out) {
    for (; skip > 0 && input.Next(out); --skip) {
    }
    const int64_t span = (size - 1) * stride + 1;
    while (std::ssize(buffer) < span && input.Next(out)) {
      holding.Add(out);
      buffer.push_back(std::exchange(out, {}));
    }
    if (buffer.empty() || (drops_remainder && std::ssize(buffer) < span)) return false;
    out.clear();
    for (size_t leaf = 0; leaf < buffer[0].size(); ++leaf) {
      std::vector<Element> members;
      for (size_t i = 0; i < buffer.size(); i += stride) members.push_back({buffer[i][leaf]});
      out.push_back(DatasetOf(std::move(members), *contents[leaf], context));
    }
    for (skip = shift; skip > 0 && !buffer.empty(); --skip) {
      holding.Remove(buffer.front());
      buffer.pop_front();
    }
    return true;
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    archive.Number(skip);
    archive.Many(buffer, archive.input_leaves(), &holding);
  }

  Iterator input;
  Context context;
  const std::vector<Stage*>& contents;  // One for each leaf.
  int64_t size;
  int64_t shift;
  int64_t stride;
  bool drops_remainder;
  Holding holding{context};
  std::deque<Element> buffer;
  int64_t skip = 0;
};

Compiled Window(Site& site) {
  const int64_t size = site.Int("size");
  const int64_t shift = site.Int("shift", size);
  const int64_t stride = site.Int("stride", 1);
  if (std::min({size, shift, stride}) < 1 || std::max(size, stride) > INT32_MAX) {
    Refuse("size, shift and stride are {}, {} and {}, but must be positive 32-bit integers", size,
           shift, stride);
  }
  const bool drops = site.Int("drop_remainder") != 0;
  DatasetType type{{}, site.Input(0).cardinality};
  std::vector<Stage*> contents;
  for (const Spec& leaf : site.Input(0).leaves) {
    type.leaves.push_back(SpecOf(DatasetType{{leaf}}));
    contents.push_back(&site.NewStage("a window", {leaf}));
  }
  if (type.cardinality > 0) {
    const int64_t last_start = type.cardinality - (drops ? (size - 1) * stride + 1 : 1);
    type.cardinality = last_start < 0 ? 0 : last_start / shift + 1;
  }
  return site.MakeDataset(type, [=](const Dataset& self, Context context) -> Iterator {
    return Windowing{self.OpenInput(0, context), context, contents, size, shift, stride, drops};
  });
}

// Lays sequences end to end, and cuts them into rows. All leaves are cut alike.
struct Packing {
  bool Next(Element& out) {
    out.clear();
    for (const Array& value : padding) out.emplace_back(Filled({length}, value));
    int64_t filled = 0;
    while (filled < length && (taken < size || NextSequence())) {
      const int64_t count = std::min(length - filled, size - taken);
      for (size_t leaf = 0; leaf < out.size(); ++leaf)
        out[leaf].values.CopyFrom(sequence[leaf].values, taken, filled, count);
      filled += count;
      taken += count;
    }
    return filled == length || (filled > 0 && !drops_remainder);
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    int64_t left = size - taken;
    archive.Number(left);
    if (left == 0) return;
    archive.One(sequence, archive.input_leaves());
    Measure();
    taken = size - left;
    archive.Expect(taken >= 0);
  }

  bool NextSequence() {
    taken = size = 0;
    if (!input.Next(sequence)) return false;
    Measure();
    return true;
  }

  void Measure() {
    size = sequence[0].values.size();
    for (const Leaf& leaf : sequence) {
      if (leaf.values.shape() == Shape{size}) continue;
      Refuse("it takes vectors of one length, not shapes {} and {}",
             ToString(sequence[0].values.shape()), ToString(leaf.values.shape()));
    }
  }

  Iterator input;
  const std::vector<Array>& padding;
  int64_t length;
  bool drops_remainder;
  Element sequence;
  int64_t size = 0;
  int64_t taken = 0;
};

Compiled Pack(Site& site) {
  const int64_t length = site.Int("length");
  if (length < 1 || site.Input(0).leaves.empty())
    Refuse("it needs a length of at least 1, and at least one leaf");
  DatasetType type{.batch_sizes = std::vector<int64_t>()};
  if (site.Input(0).cardinality == kInfinite) type.cardinality = kInfinite;
  std::vector<Array> padding;
  for (const Spec& leaf : site.Input(0).leaves) {
    if (leaf.kind != Kind::kDense || leaf.dtype == DType::kString ||
        leaf.shape.value_or(Shape{0}).size() != 1) {
      Refuse("it takes vectors of numbers, not {}", leaf.Describe());
    }
    type.leaves.push_back({leaf.dtype, Shape{length}});
    padding.push_back(CastExactly(Array::Int64(site.Int("padding_value")), leaf.dtype));
  }
  return site.MakeDataset(type,
                          [=, drops = site.Int("drop_remainder") != 0](
                              const Dataset& self, Context context) -> Iterator {
                            return Packing{self.OpenInput(0, context), padding, length, drops};
                          });
}

}  // namespace

std::vector<Op> BatchingOps() {
  return {{"batch", Batch<Batcher::Mode::kStack>},
          {"ragged_batch", Batch<Batcher::Mode::kRagged>},
          {"padded_batch", Batch<Batcher::Mode::kPad>},
          {"window", Window},
          {"pack", Pack}};
}

}  // namespace warmstore::pipeline
