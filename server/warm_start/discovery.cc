#include "server/warm_start/discovery.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <map>

#include "storage/near_names.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

using Tensors = std::vector<const ModelTensor*>;

constexpr const char* kHowToChoose =
    "Choose with --tensor NAME[:AXIS] or --exclude NAME (tensors= or exclude= in Python)";
constexpr const char* kHowToExplain =
    "Check the old vocabulary, or explain the other rows with --leading-rows, --oov-buckets or "
    "--old-rows (ws.Vocabulary or old_rows= in Python)";

std::string Listed(const Tensors& tensors) {
  constexpr size_t kMost = 10;
  std::vector<std::string> names;
  for (const ModelTensor* tensor : tensors) {
    if (names.size() < kMost) names.push_back(tensor->Describe());
  }
  if (tensors.size() > kMost) names.push_back(fmt::format("and {} more", tensors.size() - kMost));
  return fmt::to_string(fmt::join(names, ", "));
}

std::vector<int> AxesOfLength(const ModelTensor& tensor, int64_t length) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(tensor.shape); ++axis) {
    if (tensor.shape[axis] == length) axes.push_back(axis);
  }
  return axes;
}

bool IsExcluded(const ModelTensor& tensor, const Indexer& vocabulary) {
  return std::ranges::any_of(vocabulary.remap->exclude(),
                             [&](const std::string& pattern) { return tensor.Matches(pattern); });
}

int64_t Distance(const ModelTensor& tensor, int64_t height) {
  int64_t distance = INT64_MAX;
  for (const int64_t length : tensor.shape)
    distance = std::min(distance, std::abs(length - height));
  return distance;
}

bool IsNamedForTokens(const ModelTensor* tensor) {
  return tensor->naming == Naming::kEmbedding || tensor->naming == Naming::kHead;
}

// Whether a tensor looks like a table of the vocabulary with a few rows more or fewer.
bool IsNearMiss(const ModelTensor& tensor, int64_t height, bool is_meant) {
  if (tensor.shape.empty() || tensor.naming == Naming::kNotOfTokens) return false;
  if (!is_meant && tensor.naming != Naming::kEmbedding && tensor.naming != Naming::kHead) {
    return height >= 1000 && Distance(tensor, height) <= 3;
  }
  const int64_t length =
      tensor.naming == Naming::kHead ? std::ranges::max(tensor.shape) : tensor.shape[0];
  const bool is_padded =
      height >= 1000 && length % 64 == 0 && length > height && length - height < 256;
  return is_padded || std::abs(length - height) <= std::max<int64_t>(2, height / 100);
}

// Whether a tensor is the kernel or bias of a last layer with a few more outputs
// than `height`. A hidden layer's width would recur in another layer.
bool IsLargerHead(const ModelTensor& tensor, int64_t height, std::span<const ModelTensor> model) {
  if (tensor.naming != Naming::kHead && tensor.naming != Naming::kBias) return false;
  const int64_t length = tensor.shape.empty() ? 0 : std::ranges::max(tensor.shape);
  if (length < height - 2 || length > height + std::max<int64_t>(2, height / 10)) return false;
  return std::ranges::none_of(model, [&](const ModelTensor& other) {
    return &other != &tensor && other.slot == Slot::kNone && other.shape.size() > 1 &&
           !AreSiblings(other, tensor) && !AxesOfLength(other, length).empty();
  });
}

absl::Status HeightsDiffer(const Indexer& vocabulary, const Tensors& tensors) {
  return InvalidArgument("the vocabulary {} has {}, for tables of {} rows, but there is {}. {}",
                         Quoted(vocabulary.name), vocabulary.layout.Describe(),
                         vocabulary.layout.rows, Listed(tensors), kHowToExplain);
}

// For a layer with the vocabulary's width whose name does not say that it is a head.
bool IsLikelyHead(const IndexedAxis& weight) {
  const auto length = static_cast<uint64_t>(weight.tensor->shape[weight.axis]);
  const bool is_usual_hidden_size = std::has_single_bit(length) && length >= 16 && length <= 4096;
  return weight.tensor->shape.size() == 2 && !is_usual_hidden_size &&
         (weight.axis > 0 || HasLayerName(*weight.tensor));
}

// Whether these can only be one table, at most one head, and their biases and scales.
bool IsOneFamily(std::span<const IndexedAxis> weights, bool is_in_config) {
  int tables = 0;
  int heads = 0;
  int loose_vectors = 0;
  bool all_are_named = true;
  for (const IndexedAxis& weight : weights) {
    const Naming naming = weight.tensor->naming;
    if (naming == Naming::kNotOfTokens) return false;
    if (naming == Naming::kEmbedding && weight.axis > 0) return false;
    if (naming == Naming::kBias || naming == Naming::kScale) continue;
    all_are_named &= naming != Naming::kOther;
    if (naming == Naming::kOther && weight.tensor->shape.size() > 1 && IsHead(weight, weights) &&
        !IsLikelyHead(weight)) {
      return false;
    }
    ++(weight.tensor->shape.size() == 1 ? loose_vectors : IsHead(weight, weights) ? heads : tables);
  }
  if (tables + heads == 0) return weights.size() == 1;
  return (tables <= 1 && heads <= 1 && loose_vectors <= 2) || (is_in_config && all_are_named);
}

class Finder {
 public:
  Finder(std::span<const ModelTensor> model, std::span<const Indexer> vocabularies)
      : model_(model), vocabularies_(vocabularies) {}

  // What is said or remembered comes first, as it settles doubts about the rest.
  absl::StatusOr<Discovery> Run() && {
    for (const Indexer& vocabulary : vocabularies_) {
      if (vocabulary.remap != nullptr) WS_RETURN_IF_ERROR(CheckExclusions(*vocabulary.remap));
      if (vocabulary.remap == nullptr || vocabulary.remap->tensors().empty()) {
        WS_RETURN_IF_ERROR(Recall(vocabulary));
        continue;
      }
      for (const v1::TensorPattern& pattern : vocabulary.remap->tensors()) {
        WS_RETURN_IF_ERROR(Select(vocabulary, pattern));
      }
    }
    std::vector<const Indexer*> searched;
    for (const Indexer& vocabulary : vocabularies_) {
      if (vocabulary.remap == nullptr || HasClaims(vocabulary)) continue;
      WS_RETURN_IF_ERROR(Search(vocabulary));
      searched.push_back(&vocabulary);
    }
    for (const Indexer* vocabulary : searched) WS_RETURN_IF_ERROR(CheckNoneIsMissed(*vocabulary));
    for (const Indexer& vocabulary : vocabularies_) {
      if (vocabulary.remap == nullptr) continue;
      WS_RETURN_IF_ERROR(AddSlots(vocabulary));
      NoteLeftAlone(vocabulary);
    }
    for (const auto& [place, claim] : claims_) {
      if (claim.vocabulary->remap != nullptr) found_.moving.push_back(claim);
    }
    std::ranges::stable_partition(
        found_.moving, [](const IndexedAxis& claim) { return claim.tensor->slot == Slot::kNone; });
    return std::move(found_);
  }

 private:
  const Indexer* ClaimantOf(const ModelTensor& tensor, int axis) const {
    const auto claim = claims_.find({&tensor, axis});
    return claim == claims_.end() ? nullptr : claim->second.vocabulary;
  }

  bool IsClaimed(const ModelTensor& tensor) const {
    const auto claim = claims_.lower_bound({&tensor, 0});
    return claim != claims_.end() && claim->first.first == &tensor;
  }

  bool HasClaims(const Indexer& vocabulary) const {
    return std::ranges::any_of(
        claims_, [&](const auto& claim) { return claim.second.vocabulary == &vocabulary; });
  }

  absl::Status Claim(const IndexedAxis& claim) {
    const Indexer* other = ClaimantOf(*claim.tensor, claim.axis);
    if (other != nullptr && other != claim.vocabulary) {
      return InvalidArgument("axis {} of {} cannot be indexed by both the vocabularies {} and {}",
                             claim.axis, claim.tensor->Describe(), Quoted(other->name),
                             Quoted(claim.vocabulary->name));
    }
    claims_[{claim.tensor, claim.axis}] = claim;
    return absl::OkStatus();
  }

  absl::Status Recall(const Indexer& vocabulary) {
    for (const v1::TensorAxis& known : vocabulary.remembered) {
      const auto tensor = std::ranges::find(model_, known.tensor(), &ModelTensor::name);
      // The vocabulary may have been saved again with tensors of other names.
      if (tensor == model_.end()) continue;
      if (vocabulary.remap != nullptr) {
        if (IsExcluded(*tensor, vocabulary)) continue;
        if (std::ranges::count(AxesOfLength(*tensor, vocabulary.layout.rows), known.axis()) == 0) {
          return HeightsDiffer(vocabulary, {&*tensor});
        }
      }
      WS_RETURN_IF_ERROR(Claim({&*tensor, known.axis(), &vocabulary}));
    }
    return absl::OkStatus();
  }

  // A pattern may take in other tensors of a layer, and those stay as they are.
  absl::Status Select(const Indexer& vocabulary, const v1::TensorPattern& pattern) {
    Tensors misfits;
    bool has_fit = false;
    for (const ModelTensor& tensor : model_) {
      if (!tensor.Matches(pattern.pattern()) || IsExcluded(tensor, vocabulary)) continue;
      std::vector<int> axes = AxesOfLength(tensor, vocabulary.layout.rows);
      if (pattern.has_axis()) {
        const int64_t wanted = pattern.axis() + (pattern.axis() < 0 ? std::ssize(tensor.shape) : 0);
        std::erase_if(axes, [&](int axis) { return axis != wanted; });
      }
      if (axes.size() > 1) {
        return InvalidArgument("two axes of {} are as long as the vocabulary; say which, as in {}",
                               tensor.Describe(), Quoted(pattern.pattern() + ":0"));
      }
      if (axes.empty()) {
        if (IsNearMiss(tensor, vocabulary.layout.rows, true))
          return HeightsDiffer(vocabulary, {&tensor});
        misfits.push_back(&tensor);
        continue;
      }
      WS_RETURN_IF_ERROR(Claim({&tensor, axes[0], &vocabulary}));
      has_fit = true;
    }
    if (has_fit) return absl::OkStatus();
    if (pattern.has_axis() && !misfits.empty()) {
      return InvalidArgument("axis {} of {} does not have the vocabulary's {} rows. {}",
                             pattern.axis(), Listed(misfits), vocabulary.layout.rows,
                             kHowToExplain);
    }
    if (!misfits.empty()) return HeightsDiffer(vocabulary, misfits);
    return NoneMatches(pattern.pattern());
  }

  absl::Status NoneMatches(const std::string& pattern) const {
    std::vector<std::string> labels;
    for (const ModelTensor& tensor : model_) labels.push_back(tensor.label);
    return NotFound("no tensor matches {}{}", Quoted(pattern), SuggestNearNames(pattern, labels));
  }

  absl::Status CheckExclusions(const v1::Remap& remap) const {
    for (const std::string& pattern : remap.exclude()) {
      if (std::ranges::none_of(model_, [&](const auto& tensor) { return tensor.Matches(pattern); }))
        return NoneMatches(pattern);
    }
    return absl::OkStatus();
  }

  std::vector<IndexedAxis> UnclaimedWeights(const Indexer& vocabulary) const {
    std::vector<IndexedAxis> weights;
    for (const ModelTensor& tensor : model_) {
      for (const int axis : AxesOfLength(tensor, vocabulary.layout.rows)) {
        if (tensor.slot == Slot::kNone && ClaimantOf(tensor, axis) == nullptr &&
            !IsExcluded(tensor, vocabulary)) {
          weights.push_back({&tensor, axis, &vocabulary});
        }
      }
    }
    return weights;
  }

  static Tensors TensorsOf(std::span<const IndexedAxis> axes) {
    Tensors tensors;
    for (const IndexedAxis& axis : axes) {
      if (tensors.empty() || tensors.back() != axis.tensor) tensors.push_back(axis.tensor);
    }
    return tensors;
  }

  absl::Status Search(const Indexer& vocabulary) {
    const int64_t height = vocabulary.layout.rows;
    const std::vector<IndexedAxis> weights = UnclaimedWeights(vocabulary);
    if (weights.empty()) return NoneFits(vocabulary);
    const Tensors tensors = TensorsOf(weights);
    const bool has_rival = std::ranges::any_of(vocabularies_, [&](const Indexer& other) {
      return &other != &vocabulary && other.layout.rows == height && !HasClaims(other);
    });
    // An embedding that does not fit makes the fit of an unnamed layer look like chance.
    if (std::ranges::none_of(tensors, IsNamedForTokens) && vocabularies_.size() == 1 &&
        std::ranges::any_of(model_, [&](const ModelTensor& tensor) {
          return tensor.naming == Naming::kEmbedding && tensor.slot == Slot::kNone &&
                 !IsExcluded(tensor, vocabulary);
        })) {
      return NoneFits(vocabulary);
    }
    if (has_rival || tensors.size() < weights.size() ||
        std::ranges::any_of(tensors, [&](const ModelTensor* t) { return IsClaimed(*t); }) ||
        !IsOneFamily(weights, vocabulary.is_in_config)) {
      return InvalidArgument(
          "it is not certain which tensors the vocabulary {} indexes{}. These have an axis of {}: "
          "{}. {}",
          Quoted(vocabulary.name), has_rival ? ", as another is of the same size" : "", height,
          Listed(tensors), kHowToChoose);
    }
    for (const IndexedAxis& weight : weights) WS_RETURN_IF_ERROR(Claim(weight));
    return absl::OkStatus();
  }

  absl::Status NoneFits(const Indexer& vocabulary) const {
    Tensors nearest;
    for (const ModelTensor& tensor : model_) {
      if (tensor.slot == Slot::kNone && !tensor.shape.empty() && !IsExcluded(tensor, vocabulary))
        nearest.push_back(&tensor);
    }
    if (nearest.empty())
      return InvalidArgument("the version has no weight with rows that is not excluded");
    std::ranges::stable_sort(nearest, {}, [&](const ModelTensor* tensor) {
      return std::pair(tensor->naming != Naming::kEmbedding,
                       Distance(*tensor, vocabulary.layout.rows));
    });
    nearest.resize(std::min<size_t>(nearest.size(), 4));
    return HeightsDiffer(vocabulary, nearest);
  }

  Tensors NearMisses(const Indexer& vocabulary) const {
    const int64_t height = vocabulary.layout.rows;
    Tensors missed;
    for (const ModelTensor& tensor : model_) {
      const bool fits_another = std::ranges::any_of(vocabularies_, [&](const Indexer& other) {
        return !AxesOfLength(tensor, other.layout.rows).empty();
      });
      if (tensor.slot == Slot::kNone && !fits_another && !IsClaimed(tensor) &&
          (IsNearMiss(tensor, height, false) || IsLargerHead(tensor, height, model_)) &&
          !IsExcluded(tensor, vocabulary)) {
        missed.push_back(&tensor);
      }
    }
    return missed;
  }

  absl::Status CheckNoneIsMissed(const Indexer& vocabulary) const {
    const Tensors missed = NearMisses(vocabulary);
    if (missed.empty()) return absl::OkStatus();
    return InvalidArgument(
        "the vocabulary {} indexes tables of {} rows, and {} has nearly as many. {}",
        Quoted(vocabulary.name), vocabulary.layout.rows, Listed(missed), kHowToChoose);
  }

  // A slot moves if every weight that it may belong to does.
  absl::Status AddSlots(const Indexer& vocabulary) {
    const int64_t height = vocabulary.layout.rows;
    Tensors weights;
    Tensors slots;
    for (const ModelTensor& tensor : model_) {
      if (AxesOfLength(tensor, height).empty()) continue;
      (tensor.slot == Slot::kNone ? weights : slots).push_back(&tensor);
    }
    for (const ModelTensor* slot : slots) {
      const Tensors owners = PossibleOwners(*slot, weights);
      for (const int axis : AxesOfLength(*slot, height)) {
        const Indexer* claimant = ClaimantOf(*slot, axis);
        if (claimant == &vocabulary && owners.size() == 1) claims_[{slot, axis}].owner = owners[0];
        if (claimant != nullptr || IsExcluded(*slot, vocabulary)) continue;
        std::array<int, 2> votes = {};
        for (const ModelTensor* owner : owners) {
          for (const int theirs :
               owner->shape == slot->shape ? std::vector{axis} : AxesOfLength(*owner, height)) {
            ++votes[ClaimantOf(*owner, theirs) == &vocabulary];
          }
        }
        if (votes[1] == 0) continue;
        if (votes[0] > 0) {
          return InvalidArgument("the optimizer's {} may belong to any of {}. {}", slot->Describe(),
                                 Listed(owners), kHowToChoose);
        }
        WS_RETURN_IF_ERROR(Claim({slot, axis, &vocabulary, owners[0]}));
      }
    }
    return absl::OkStatus();
  }

  void NoteLeftAlone(const Indexer& vocabulary) {
    Tensors tensors = TensorsOf(UnclaimedWeights(vocabulary));
    std::erase_if(tensors, [&](const ModelTensor* tensor) { return IsClaimed(*tensor); });
    std::ranges::copy(NearMisses(vocabulary), std::back_inserter(tensors));
    if (tensors.empty()) return;
    found_.notes.push_back(fmt::format("left alone, though about as long as the vocabulary {}: {}",
                                       Quoted(vocabulary.name), Listed(tensors)));
  }

  std::span<const ModelTensor> model_;
  std::span<const Indexer> vocabularies_;
  std::map<std::pair<const ModelTensor*, int>, IndexedAxis> claims_;
  Discovery found_;
};

}  // namespace

absl::StatusOr<Discovery> Discover(std::span<const ModelTensor> model,
                                   std::span<const Indexer> vocabularies) {
  return Finder(model, vocabularies).Run();
}

bool IsMeant(const ModelTensor& tensor, const v1::Remap& remap) {
  if (remap.tensors().empty()) return tensor.naming == Naming::kEmbedding;
  return std::ranges::any_of(remap.tensors(), [&](const v1::TensorPattern& pattern) {
    return tensor.Matches(pattern.pattern());
  });
}

bool IsHead(const IndexedAxis& weight, std::span<const IndexedAxis> others) {
  if (weight.tensor->naming == Naming::kEmbedding) return false;
  return weight.tensor->naming == Naming::kHead || weight.axis > 0 ||
         std::ranges::any_of(others, [&](const IndexedAxis& other) {
           return other.tensor->naming == Naming::kBias &&
                  AreSiblings(*other.tensor, *weight.tensor);
         });
}

}  // namespace warmstore
