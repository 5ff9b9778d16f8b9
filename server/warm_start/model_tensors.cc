#include "server/warm_start/model_tensors.h"

#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>

#include "absl/container/flat_hash_map.h"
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

// Tells slots from weights. A slot's name says that it is the optimizer's, or is
// another tensor's name with words for a kind of slot around it.
class SlotFinder {
 public:
  explicit SlotFinder(std::span<const ModelTensor> model) {
    static const RE2 kHoldsAnything(
        " (model|module|params|parameters|weights|net|state|state dict|\\d+) ");
    for (const ModelTensor& tensor : model) {
      if (IsOptimizers(tensor.label)) continue;
      bool is_whole_name = true;
      for (size_t start = 0; start != std::string::npos;) {
        names_[WordsOf(tensor.label.substr(start))] |= is_whole_name;
        const size_t next = NextComponent(tensor.label, start);
        is_whole_name &=
            RE2::FullMatch(WordsOf(tensor.label.substr(start, next - start)), kHoldsAnything);
        start = next;
      }
    }
  }

  Slot KindOf(const std::string& label, bool is_among_optimizers) const {
    static const RE2 kOfSlot(
        " (adam\\w*|adagrad|adadelta|adafactor|ftrl|rms ?prop|nadam|lamb|sgd|momentum|exp "
        "avg|accum\\w*|"
        "ema|moving average|mu|nu|velocity) | (m|v|sum|acc) $");
    static const RE2 kOfWeight(" trainable variables \\d+ $");
    const std::string all_words = WordsOf(label);
    if (RE2::PartialMatch(all_words, kOfWeight)) return Slot::kNone;
    const bool is_slot = is_among_optimizers || IsOptimizers(label);
    // The kind is read from what is left without the longest name that it holds.
    size_t longest = 0;
    std::string rest = all_words;
    for (size_t start = 0; start != std::string::npos; start = NextComponent(label, start)) {
      const std::string words = WordsOf(label.substr(start));
      for (size_t end = words.size(); end > std::max<size_t>(longest, 1);
           end = words.rfind(' ', end - 2) + 1) {
        const auto name = names_.find(words.substr(0, end));
        if (name == names_.end()) continue;
        const std::string around = WordsOf(label.substr(0, start)) + words.substr(end);
        if (!is_slot && !(name->second && RE2::PartialMatch(around, kOfSlot))) continue;
        if (around == " ") continue;
        longest = end;
        rest = around;
      }
    }
    return is_slot || longest > 0 ? KindBy(rest) : Slot::kNone;
  }

 private:
  static size_t NextComponent(const std::string& label, size_t start) {
    const size_t separator = label.find_first_of("/.", start);
    return separator == std::string::npos ? separator : separator + 1;
  }

  static bool IsOptimizers(const std::string& label) {
    static const RE2 kSign(
        R"((?i)(^|[/._])(optimizers?|optim|opt_state)([/._]|$)|(^|[/.])(\w+_)?opt\d*[/.]|state[/.]\d+[/.](exp_|sum$|square_avg|momentum_buffer))");
    return RE2::PartialMatch(label, kSign);
  }

  // TensorFlow 1 numbers an optimizer's slots, and the others name them.
  static Slot KindBy(const std::string& words) {
    static const Sign<Slot> kSigns[] = {
        {" (ema|moving average|master( \\w+)?) | (average|ax) $", Slot::kAverage},
        {" (ftrl 1|rms ?prop 1|adam|m|mu|momentum( buffer)?|exp avg|grad avg|linear) $",
         Slot::kFirstMoment},
        {" (adam 1|adagrad|ftrl|rms ?prop|v|nu|vhat|velocity( hat)?|sum|acc|accum\\w*|rms|square "
         "avg|"
         "exp inf|exp avg sq( \\w+)?) $",
         Slot::kSecondMoment},
        {" (m|mu|trace) ", Slot::kFirstMoment},
        {" (v|nu|sum of squares) ", Slot::kSecondMoment},
    };
    return FirstThatFits(kSigns, words, Slot::kUnknown);
  }

  // The ends of weights' names, and whether only words such as "model" come before them.
  absl::flat_hash_map<std::string, bool> names_;
};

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
  }
  const SlotFinder slots(model);
  for (ModelTensor& tensor : model) {
    const bool is_among_optimizers = tensor.name.find("optimizer/_variables/") != std::string::npos;
    tensor.slot = slots.KindOf(tensor.label, is_among_optimizers);
  }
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

bool HasLayerName(const ModelTensor& tensor) {
  static const RE2 kLayer(
      " (fc|linear|dense|proj|projection|lm|final|last|to \\w+|\\d+)\\d*( \\w+){0,2} $");
  return RE2::PartialMatch(WordsOf(tensor.label), kLayer);
}

bool AreSiblings(const ModelTensor& a, const ModelTensor& b) {
  const size_t end = a.label.find_last_of("/.");
  return end != std::string::npos && end == b.label.find_last_of("/.") &&
         a.label.compare(0, end, b.label, 0, end) == 0;
}

}  // namespace warmstore
