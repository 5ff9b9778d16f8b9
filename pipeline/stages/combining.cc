// Stages that take several datasets.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

std::vector<Iterator> OpenAll(const Dataset& self, Context context) {
  std::vector<Iterator> inputs;
  for (size_t i = 0; i < self.inputs.size(); ++i)
    inputs.push_back(self.OpenInput(i, context.Child(i)));
  return inputs;
}

// For a dataset with the elements of all the inputs.
DatasetType Union(const Site& site) {
  DatasetType type{site.Input(0).leaves, 0};
  for (size_t i = 0; i < site.arity(); ++i) {
    type.leaves = Relax(type.leaves, site.Input(i).leaves);
    const int64_t size = site.Input(i).cardinality;
    if (size == kInfinite || type.cardinality == kInfinite) {
      type.cardinality = kInfinite;
    } else if (size < 0 || type.cardinality < 0 ||
               __builtin_add_overflow(type.cardinality, size, &type.cardinality)) {
      type.cardinality = kUnknownCount;
    }
  }
  return type;
}

struct Concatenating {
  bool Next(Element& out) {
    while (current < inputs.size() && !inputs[current].Next(out)) ++current;
    return current < inputs.size();
  }

  void Keep(Archive& archive) {
    for (Iterator& input : inputs) archive.Input(input);
  }

  std::vector<Iterator> inputs;
  size_t current = 0;
};

Compiled Concatenate(Site& site) {
  return site.MakeDataset(Union(site), [](const Dataset& self, Context context) -> Iterator {
    return Concatenating{OpenAll(self, context)};
  });
}

struct Zipping {
  bool Next(Element& out) {
    out.clear();
    Element part;
    for (Iterator& input : inputs) {
      if (!input.Next(part)) return false;
      std::ranges::move(part, std::back_inserter(out));
    }
    return true;
  }

  void Keep(Archive& archive) {
    for (Iterator& input : inputs) archive.Input(input);
  }

  std::vector<Iterator> inputs;
};

Compiled Zip(Site& site) {
  DatasetType type{{}, site.Input(0).cardinality};
  for (size_t i = 0; i < site.arity(); ++i) {
    std::ranges::copy(site.Input(i).leaves, std::back_inserter(type.leaves));
    const int64_t size = site.Input(i).cardinality;
    if (size != kInfinite)
      type.cardinality = type.cardinality == kInfinite ? size : std::min(type.cardinality, size);
  }
  return site.MakeDataset(type, [](const Dataset& self, Context context) -> Iterator {
    // With one key, inputs that are shuffled with one seed stay in step.
    std::vector<Iterator> inputs;
    for (size_t i = 0; i < self.inputs.size(); ++i) inputs.push_back(self.OpenInput(i, context));
    return Zipping{std::move(inputs)};
  });
}

struct Sampling {
  bool Next(Element& out) {
    while (const double total = std::accumulate(weights.begin(), weights.end(), 0.0)) {
      double rest = ToUniform(RandomBits(key, draws++)) * total;
      size_t chosen = 0;
      for (size_t i = 0; i < weights.size() && rest >= 0; rest -= weights[i++])
        chosen = weights[i] > 0 ? i : chosen;
      if (inputs[chosen].Next(out)) return true;
      if (stops_at_first_end) break;
      weights[chosen] = 0;
    }
    return false;
  }

  void Keep(Archive& archive) {
    archive.Number(draws);
    for (size_t i = 0; i < inputs.size(); ++i) {
      bool is_drawn = weights[i] > 0;
      archive.Number(is_drawn);
      if (!is_drawn) weights[i] = 0;
      archive.Input(inputs[i]);
    }
  }

  std::vector<Iterator> inputs;
  std::vector<double> weights;  // Zero for an input that has ended.
  uint64_t key;
  bool stops_at_first_end;
  uint64_t draws = 0;
};

Compiled SampleFromDatasets(Site& site) {
  std::vector<double> weights = site.attribute("weights").reals;
  if (weights.empty()) weights.assign(site.arity(), 1);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (weights.size() != site.arity() || !std::isfinite(total) || total <= 0 ||
      std::ranges::min(weights) < 0) {
    Refuse("it needs one weight for each of its {} datasets, none negative and not all zero",
           site.arity());
  }
  const bool stops = site.Int("stop_on_empty_dataset") != 0;
  DatasetType type = Union(site);
  if (stops || std::ranges::min(weights) == 0) type.cardinality = kUnknownCount;
  return site.MakeDataset(
      type, [=, seed = site.Seed()](const Dataset& self, Context context) -> Iterator {
        return Sampling{OpenAll(self, context), weights, RandomBits(seed, context.key), stops};
      });
}

}  // namespace

std::vector<Op> CombiningOps() {
  return {{"concatenate", Concatenate}, {"zip", Zip}, {"sample_from_datasets", SampleFromDatasets}};
}

}  // namespace warmstore::pipeline
