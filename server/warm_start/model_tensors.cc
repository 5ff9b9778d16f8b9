#include "server/warm_start/model_tensors.h"

#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "proto/conversions.h"
#include "tensor/errors.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

// The lower-case words of a name, each between spaces: "a/wordEmb_1" is " a word emb 1 ".
std::string WordsOf(std::string_view name) {
  std::string words = " ";
  char previous = ' ';
  for (const char c : name) {
    const bool is_in_word = absl::ascii_isalnum(c) || !absl::ascii_isascii(c);
    const bool starts_word = absl::ascii_islower(previous) && absl::ascii_isupper(c);
    if ((!is_in_word || starts_word) && words.back() != ' ') words += ' ';
    if (is_in_word) words += absl::ascii_tolower(c);
    previous = c;
  }
  return words.back() == ' ' ? words : words + ' ';
}

template <typename Meaning>
struct Sign {
  RE2 words;
  Meaning meaning;
};

template <typename Meaning, size_t N>
Meaning FirstThatFits(const Sign<Meaning> (&signs)[N], const std::string& words,
                      Meaning otherwise) {
  const auto fit = std::ranges::find_if(
      signs, [&](const Sign<Meaning>& sign) { return RE2::PartialMatch(words, sign.words); });
  return fit == std::end(signs) ? otherwise : fit->meaning;
}

Naming NamingOf(const std::string& label) {
  static const Sign<Naming> kSigns[] = {
      {" (position|positions|positional|pos|wpe|token type|segment|norm|layernorm|ln|gamma|beta)"
       "( \\w+){0,2} $",
       Naming::kNotOfTokens},
      {" (bias|biases|b) $| vars 1 $", Naming::kBias},
      {" (scales?|zero points?|absmax|scb)( inv)? $", Naming::kScale},
      {" (embed out|(out|output|un) ?embed\\w*)( \\w+)? $", Naming::kHead},
      {" (\\w*embed\\w*|embs?|wte|shared|table|lookup)( \\w+){0,3} $", Naming::kEmbedding},
      {" (head|decoder|out|output|classifier|logits|softmax|predictions)( \\w+)? $", Naming::kHead},
  };
  return FirstThatFits(kSigns, WordsOf(label), Naming::kOther);
}

Slot SlotOf(const std::string& label) {
  static const RE2 kOfOptimizer(
      " (optimizers?|optim|opt|adam\\w*|adagrad|adadelta|adafactor|ftrl|rms ?prop|nadam|lamb|sgd|"
      "momentum|exp avg|accumulator|ema|moving average) | state \\d+ (sum|square avg) $");
  // TensorFlow 1 numbers an optimizer's slots, and the others name them.
  static const Sign<Slot> kSigns[] = {
      {" trainable variables \\d+ $", Slot::kNone},
      {" (ema|moving average|master( \\w+)?) | (average|ax) $", Slot::kAverage},
      {" (ftrl 1|rms ?prop 1|adam|m|mu|momentum( buffer)?|exp avg|grad avg|linear) $",
       Slot::kFirstMoment},
      {" (adam 1|adagrad|ftrl|rms ?prop|v|nu|vhat|velocity( hat)?|sum|accum\\w*|rms|square avg|"
       "exp inf|exp avg sq( \\w+)?) $",
       Slot::kSecondMoment},
      {" (m|mu|trace) ", Slot::kFirstMoment},
      {" (v|nu|sum of squares) ", Slot::kSecondMoment},
  };
  const std::string words = WordsOf(label);
  return RE2::PartialMatch(words, kOfOptimizer) ? FirstThatFits(kSigns, words, Slot::kUnknown)
                                                : Slot::kNone;
}

// Finds slots such as "emb/m" or "nu/emb", which only their weight's name gives away.
void FindPlainSlots(std::vector<ModelTensor>& model) {
  static const RE2 kShortName("(.*[/.]|)(m|mu|v|nu|sum|acc|accum)(?:[/.](.+))?");
  absl::flat_hash_set<std::pair<std::string, Shape>> weights;
  for (const ModelTensor& tensor : model) {
    weights.insert({WordsOf(tensor.label), tensor.shape});
    weights.insert({WordsOf(tensor.label.substr(tensor.label.find('/') + 1)), tensor.shape});
  }
  for (ModelTensor& tensor : model) {
    std::string before;
    std::string kind;
    std::string after;
    if (tensor.slot == Slot::kNone &&
        RE2::FullMatch(tensor.label, kShortName, &before, &kind, &after) &&
        weights.contains(std::pair(WordsOf(before + after), tensor.shape)) &&
        !(before + after).empty()) {
      tensor.slot = kind[0] == 'm' ? Slot::kFirstMoment : Slot::kSecondMoment;
    }
  }
  // An optimizer's own copy of the parameters is not a weight, but a lone average is.
  if (std::ranges::all_of(model, [](const ModelTensor& t) { return t.slot != Slot::kNone; })) {
    for (ModelTensor& tensor : model) {
      if (tensor.slot == Slot::kAverage || tensor.slot == Slot::kUnknown) tensor.slot = Slot::kNone;
    }
  }
}

// Each variable's own name by its key, from a TrackableObjectGraph. A graph that
// is malformed only gives fewer names.
absl::flat_hash_map<std::string, std::string> VariableNames(std::string_view graph) {
  enum Field : uint8_t { kNodes = 1, kAttributes = 2, kFullName = 2, kCheckpointKey = 3 };
  const auto for_each = [](std::string_view message, int number, const auto& visit) {
    ForEachField(message, [&](const ProtoField& field) {
      if (field.number == number) visit(field.bytes);
      return absl::OkStatus();
    }).IgnoreError();
  };
  absl::flat_hash_map<std::string, std::string> names;
  for_each(graph, kNodes, [&](std::string_view node) {
    for_each(node, kAttributes, [&](std::string_view attribute) {
      for_each(attribute, kCheckpointKey, [&](std::string_view key) {
        for_each(attribute, kFullName,
                 [&](std::string_view name) { names[std::string(key)] = name; });
      });
    });
  });
  return names;
}

// How many of the last words of `weight` stand together in `slot`, and how few do not.
std::pair<int, int> Likeness(const std::string& slot, const std::string& weight) {
  const auto words = static_cast<int>(std::ranges::count(weight, ' ')) - 1;
  int left_out = 0;
  for (size_t start = 0; start + 1 < weight.size();
       start = weight.find(' ', start + 1), ++left_out) {
    if (slot.find(weight.c_str() + start) != std::string::npos)
      return {words - left_out, -left_out};
  }
  return {0, 0};
}

}  // namespace

std::string StemOf(const std::string& name) {
  return std::string(absl::StripSuffix(name, "/.ATTRIBUTES/VARIABLE_VALUE"));
}

bool ModelTensor::Matches(const std::string& pattern) const {
  const auto fits = [&](const std::string& text) {
    return text == pattern || fnmatch(pattern.c_str(), text.c_str(), FNM_NOESCAPE) == 0;
  };
  return fits(name) || fits(StemOf(name)) || fits(label) || std::ranges::any_of(aliases, fits);
}

std::string ModelTensor::Describe() const {
  return fmt::format("{} {}", Quoted(label), ToString(shape));
}

std::vector<ModelTensor> DescribeModel(std::span<const v1::TensorInfo> arrays,
                                       std::string_view object_graph) {
  // Keras 3 saves variables under numbers, which say nothing.
  static const RE2 kNumbered("(^|/)_(trainable_variables|variables|operations|layers)/\\d+");
  const auto variable_names = VariableNames(object_graph);
  std::vector<ModelTensor> model;
  absl::flat_hash_map<std::string, size_t> positions;
  for (const v1::TensorInfo& info : arrays) {
    if (const auto original = positions.find(info.alias_of());
        !info.alias_of().empty() && original != positions.end()) {
      ModelTensor& tensor = model[original->second];
      tensor.aliases.push_back(info.name());
      tensor.has_head_alias |= NamingOf(info.name()) != Naming::kEmbedding;
      continue;
    }
    positions[info.name()] = model.size();
    ModelTensor& tensor = model.emplace_back(
        ModelTensor{info.name(), {}, DTypeOf(info), ShapeOf(info), StemOf(info.name())});
    if (const auto own = variable_names.find(info.name());
        own != variable_names.end() && RE2::PartialMatch(info.name(), kNumbered)) {
      tensor.label = own->second;
    }
    tensor.naming = NamingOf(tensor.label);
    tensor.slot = SlotOf(tensor.label);
    // A custom optimizer's name is in the variable's, where it is no sign.
    if (tensor.slot == Slot::kNone && tensor.label != StemOf(info.name()) &&
        SlotOf(StemOf(info.name())) != Slot::kNone &&
        tensor.name.find("/_variables/") != std::string::npos) {
      tensor.slot = SlotOf("optimizer/" + tensor.label);
    }
  }
  FindPlainSlots(model);
  return model;
}

std::vector<const ModelTensor*> PossibleOwners(const ModelTensor& slot,
                                               std::span<const ModelTensor* const> weights) {
  static const RE2 kAnonymous(" (vars|variables) \\d+ $");
  const std::string words = WordsOf(slot.label);
  const bool is_anonymous = RE2::PartialMatch(words, kAnonymous);
  std::vector<const ModelTensor*> owners;
  // The shape counts first, but Adafactor's slots have fewer axes than their weights.
  std::pair<bool, std::pair<int, int>> best;
  for (const ModelTensor* weight : weights) {
    const auto likeness = is_anonymous ? std::pair(0, 0) : Likeness(words, WordsOf(weight->label));
    const bool is_named_whole = likeness.first > 0 && likeness.second == 0;
    const std::pair fit(weight->shape == slot.shape || is_named_whole, likeness);
    if (owners.empty() || fit > best) owners.clear();
    if (owners.empty() || fit == best) {
      best = fit;
      owners.push_back(weight);
    }
  }
  return owners;
}

bool AreSiblings(const ModelTensor& a, const ModelTensor& b) {
  const size_t end = a.label.find_last_of("/.");
  return end != std::string::npos && end == b.label.find_last_of("/.") &&
         a.label.compare(0, end, b.label, 0, end) == 0;
}

}  // namespace warmstore
