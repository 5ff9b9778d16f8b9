// Stages that call a function on each element.

#include <algorithm>
#include <deque>
#include <utility>

#include "pipeline/site.h"
#include "tensor/parallel.h"

namespace warmstore::pipeline {
namespace {

constexpr size_t kMaxAhead = 1024;
constexpr size_t kMaxBytesAhead = size_t{16} << 20;

// Elements that were made ahead of their turn, and what failed after them. A
// failure too waits for its turn, so working ahead changes no result.
struct Ahead {
  template <typename Next>
  void Fill(size_t count, size_t max_bytes, const Next& next) {
    try {
      size_t bytes = 0;
      for (Element element;
           !failure && elements.size() < count && bytes < max_bytes && next(element);) {
        bytes += SizeOf(element);
        elements.push_back(std::exchange(element, {}));
      }
    } catch (...) {
      failure = std::current_exception();
    }
  }

  bool Take(Element& out) {
    if (elements.empty()) {
      if (failure) std::rethrow_exception(failure);
      return false;
    }
    out = std::move(elements.front());
    elements.pop_front();
    return true;
  }

  void Keep(Archive& archive) {
    if (failure) Fail(Unavailable("an error is waiting for its turn"));
    archive.Many(elements, archive.leaves());
  }

  std::deque<Element> elements;
  std::exception_ptr failure;
};

bool IsParallel(const Site& site) { return site.Int("num_parallel_calls", 1) != 1; }

// Maps and filters, one after another.
struct Chain {
  struct Link {
    Closure function;
    bool is_filter;
  };

  // Returns whether the element passes.
  bool Apply(Element& element) const {
    for (const Link& link : links) {
      Element result = link.function(element);
      if (!link.is_filter) {
        element = std::move(result);
      } else if (result[0].values.rank() != 0) {
        Refuse("a predicate gave shape {}, and not a scalar", ToString(result[0].values.shape()));
      } else if (result[0].values.As<uint8_t>()[0] == 0) {
        return false;
      }
    }
    return true;
  }

  bool Next(Element& out) {
    while (!done.Take(out)) {
      if (is_parallel ? !WorkAhead() : !input.Next(out)) return false;
      if (!is_parallel && Apply(out)) break;
    }
    return true;
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    done.Keep(archive);
  }

  bool WorkAhead() {
    Ahead batch;
    batch.Fill(batch_size, kMaxBytesAhead, [&](Element& element) { return input.Next(element); });
    std::vector<std::pair<bool, std::exception_ptr>> outcomes(batch.elements.size());
    ParallelFor(outcomes.size(), 1, [&](size_t begin, size_t end) {
      try {
        for (; begin < end; ++begin) outcomes[begin].first = Apply(batch.elements[begin]);
      } catch (...) {
        outcomes[begin].second = std::current_exception();
      }
    });
    size_t largest = 1;
    for (size_t i = 0; i < outcomes.size() && !done.failure; ++i) {
      done.failure = outcomes[i].second;
      if (!outcomes[i].first) continue;
      largest = std::max(largest, SizeOf(batch.elements[i]));
      done.elements.push_back(std::move(batch.elements[i]));
    }
    // A function's results may be far larger than its arguments.
    batch_size =
        std::clamp<size_t>(std::min(2 * batch_size, kMaxBytesAhead / largest), 2, kMaxAhead);
    if (!done.failure) done.failure = batch.failure;
    return !outcomes.empty() || done.failure;
  }

  Iterator input;
  std::vector<Link> links;
  bool may_work_ahead = true;
  bool is_parallel = false;
  size_t batch_size = 2;
  Ahead done;
};

Compiled AddToChain(Site& site, DatasetType type, bool is_filter) {
  const bool fuses = site.compilation().fuses && !site.Input(0).fusable_ops.empty();
  type.fusable_ops = fuses ? site.Input(0).fusable_ops + "+" + site.op() : site.op();
  if (fuses) type.plan = {type.fusable_ops};
  const auto open = [=, is_parallel = IsParallel(site), may_stall = site.Input(0).may_stall](
                        const Dataset& self, Context context) {
    Iterator iterator = self.OpenInput(0, context);
    if (!fuses || iterator.As<Chain>() == nullptr)
      iterator = Chain{.input = std::move(iterator), .may_work_ahead = !may_stall};
    Chain& chain = *iterator.As<Chain>();
    chain.links.push_back({self.functions[0], is_filter});
    chain.is_parallel |= is_parallel && chain.may_work_ahead;
    return iterator;
  };
  const Stage::Indexer index = [](const Dataset& self, Context context) -> Table {
    Table input = self.IndexInput(0, context);
    return {input.size, [&self, at = std::move(input.at)](int64_t i) {
              return self.stage.Blamed([&] { return self.functions[0](at(i)); });
            }};
  };
  return site.MakeDataset(type, open, !is_filter && site.Input(0).is_indexable ? index : nullptr);
}

Compiled Map(Site& site) {
  return AddToChain(
      site, {site.CompileFunction(0, site.Input(0).leaves), site.Input(0).cardinality}, false);
}

Compiled Filter(Site& site) {
  const Specs& results = site.CompileFunction(0, site.Input(0).leaves);
  if (results.size() != 1 || results[0].kind != Kind::kDense || results[0].dtype != DType::kBool ||
      !results[0].shape.value_or(Shape()).empty()) {
    Refuse("its predicate must return a bool scalar, not {}",
           results.size() == 1 ? results[0].Describe() : "several leaves");
  }
  return AddToChain(
      site, {.leaves = site.Input(0).leaves, .may_stall = site.Input(0).cardinality == kInfinite},
      true);
}

// A flat_map is a cycle of one.
struct Interleaving {
  struct Slot {
    bool is_open = false;
    Iterator inner;
    Ahead ahead;
  };

  bool Next(Element& out) {
    while (!input_has_ended || num_open > 0) {
      Slot& slot = slots[turn];
      if (!slot.is_open && !input_has_ended) {
        Open(slot);
        continue;
      }
      const bool has_next = slot.is_open && NextOf(slot, out);
      if (!has_next && std::exchange(slot.is_open, false)) --num_open;
      if (!has_next || ++taken == block_length) {
        turn = (turn + 1) % slots.size();
        taken = 0;
      }
      if (has_next) return true;
    }
    return false;
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    archive.Number(input_has_ended);
    archive.Number(turn, slots.size() - 1);
    archive.Number(taken, block_length - 1);
    archive.Number(num_opened);
    for (Slot& slot : slots) {
      archive.Number(slot.is_open);
      archive.Inner(slot.inner);
      slot.ahead.Keep(archive);
    }
    num_open = std::ranges::count(slots, true, &Slot::is_open);
  }

  void Open(Slot& slot) {
    Element element;
    input_has_ended = !input.Next(element);
    if (input_has_ended) return;
    slot.inner = function(element)[0].dataset->Open(context.Child(++num_opened));
    slot.is_open = true;
    ++num_open;
  }

  bool NextOf(Slot& slot, Element& out) {
    if (!is_parallel) return slot.ahead.Take(out) || slot.inner.Next(out);
    if (slot.ahead.elements.empty()) {
      batch_size = std::min(2 * batch_size, kMaxAhead);
      ParallelFor(slots.size(), 1, [&](size_t begin, size_t end) {
        for (Slot& other : std::span(slots).subspan(begin, end - begin)) {
          if (!other.ahead.elements.empty()) continue;
          other.ahead.Fill(batch_size, kMaxBytesAhead / slots.size(),
                           [&](Element& element) { return other.inner.Next(element); });
        }
      });
    }
    return slot.ahead.Take(out);
  }

  Iterator input;
  const Closure& function;
  Context context;
  std::vector<Slot> slots;
  int64_t block_length;
  bool is_parallel;
  size_t turn = 0;
  int64_t taken = 0;
  int64_t num_open = 0;
  uint64_t num_opened = 0;
  size_t batch_size = 1;
  bool input_has_ended = false;
};

Compiled Interleave(Site& site) {
  constexpr int64_t kLongestCycle = 1024;
  const int64_t cycle_length = site.Int("cycle_length", 1);
  const int64_t block_length = site.Int("block_length", 1);
  if (cycle_length < 1 || cycle_length > kLongestCycle || block_length < 1) {
    Refuse(
        "cycle_length is {} and block_length {}; both must be positive, and the first at most {}",
        cycle_length, block_length, kLongestCycle);
  }
  const DatasetType& inner = site.CompileDatasetMaker(0, site.Input(0).leaves);
  return site.MakeDataset(
      {inner.leaves},
      [=, is_parallel = IsParallel(site) && !inner.may_stall](const Dataset& self,
                                                              Context context) -> Iterator {
        return Interleaving{
            self.OpenInput(0, context.Child(0)),           self.functions[0], context,
            std::vector<Interleaving::Slot>(cycle_length), block_length,      is_parallel};
      });
}

}  // namespace

std::vector<Op> MappingOps() {
  return {{"map", Map}, {"filter", Filter}, {"flat_map", Interleave}, {"interleave", Interleave}};
}

}  // namespace warmstore::pipeline
