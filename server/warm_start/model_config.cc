#include "server/warm_start/model_config.h"

#include <re2/re2.h>

#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "tensor/errors.h"
#include "wire/json.h"

namespace warmstore {
namespace {

constexpr const char* kGeneration = "generation_config.json";

// Python writes Infinity and NaN, which JSON lacks, so they pass as marked strings.
std::string WithQuotedConstants(std::string text) {
  static const RE2 kBare(R"(([:,\[]\s*)(-?Infinity|NaN)(\s*[,\]}]))");
  RE2::GlobalReplace(&text, kBare, R"(\1"\\u0000\2"\3)");
  return text;
}

std::string WithBareConstants(std::string text) {
  static const RE2 kQuoted(R"re("\\u0000(-?Infinity|NaN)")re");
  RE2::GlobalReplace(&text, kQuoted, R"(\1)");
  return text;
}

// Composite models keep their language model's settings one level down.
const Json& Setting(const Json& config, const char* key) {
  static const Json kAbsent;
  if (config.contains(key)) return config[key];
  for (const char* part : {"text_config", "llm_config", "decoder"}) {
    if (config.contains(part) && config[part].contains(key)) return config[part][key];
  }
  return kAbsent;
}

std::optional<int64_t> Count(const Json& value) {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number > 1e15 || number != std::floor(number)) return std::nullopt;
  return static_cast<int64_t>(number);
}

class Updater {
 public:
  Updater(const RowPlan& plan, bool needs_padding, v1::WarmStartResponse& report)
      : plan_(plan), needs_padding_(needs_padding), report_(report) {
    for (int64_t token = 0; token < plan.after.tokens; ++token) {
      const int64_t row = plan.after.leading_rows + token;
      if (const int64_t source = plan.SourceOf(row, /*one_heir=*/true); source >= 0)
        heirs_[source] = row;
    }
  }

  // With `add_roles`, gives the usual ids that are left out, as Transformers would
  // take the old model type's.
  absl::Status Update(const std::string& place, bool add_roles, Json& config) const {
    if (config.contains("vocab_size") && Count(config["vocab_size"]) != plan_.before.rows) {
      if (!place.ends_with(": ")) return absl::OkStatus();  // A part with another vocabulary.
    }
    const Json old = config;
    for (const char* role : {"bos", "eos", "pad"}) {
      if (add_roles && plan_.match.new_roles.contains(role))
        config.emplace(role + std::string("_token_id"), nullptr);
    }
    for (auto&& [key, value] : config.items()) {
      const Json before = value;
      if (value.is_object() && !key.ends_with("_to_id")) {
        WS_RETURN_IF_ERROR(
            Update(place + key + ".", add_roles && value.contains("vocab_size"), value));
        continue;
      }
      WS_ASSIGN_OR_RETURN(value, Annotate(NewValue(key, before, old), place + key));
      if (value != before) Tell(place + key, before, value);
    }
    return absl::OkStatus();
  }

  void Tell(const std::string& setting, const Json& before, const Json& after) const {
    const auto show = [](const Json& value) {
      return value.is_structured() && value.size() > 3 ? fmt::format("{} entries", value.size())
                                                       : ToText(value);
    };
    report_.add_changed_settings(
        Escaped(fmt::format("{} {} -> {}", setting, show(before), show(after))));
    if (after.size() < before.size()) {
      report_.add_notes(Escaped(setting) + " named a token that the new vocabulary lacks");
    }
  }

 private:
  absl::StatusOr<Json> NewValue(const std::string& key, const Json& value,
                                const Json& config) const {
    static const RE2 kOfRole("(bos|eos|pad|unk|sep|cls|mask)(?:_token_id|_index|ding_idx)");
    static const RE2 kOfIds(
        ".*token_(id|ids|index)|.*suppress_tokens|(bad|force)_words_ids|.*_to_id");
    if ((key.ends_with("vocab_size") && key != "type_vocab_size") || key == "n_words") {
      return Count(value) == plan_.before.rows ? Json(plan_.after.rows) : value;
    }
    if (key == "forced_decoder_ids") return MovedPairs(value, 1);
    if (key == "sequence_bias") return MovedPairs(value, 0);
    std::string role;
    if (!RE2::FullMatch(key, kOfRole, &role) && !RE2::FullMatch(key, kOfIds)) return value;
    if (value.is_string()) return InvalidArgument("{} is not a token id", ToText(value));

    Json moved = Moved(value, /*all_or_none=*/false);
    // "decoder_start_token_id" and its kind repeat the id of a role.
    for (const char* repeated : {"pad", "bos", "eos"}) {
      const bool is_repeat =
          !value.is_null() && config.value(repeated + std::string("_token_id"), Json()) == value;
      if (role.empty() && moved.is_null() && is_repeat) role = repeated;
    }
    // A role's own token comes before whichever token inherits its old row.
    int64_t id = value.is_null() && !plan_.match.new_roles.contains(role)
                     ? -1
                     : plan_.match.NewIdOfRole(role);
    const bool is_needed = key == "decoder_start_token_id" || (role == "pad" && needs_padding_);
    if (id < 0 && moved.is_null() && !value.is_null() && is_needed) {
      id = plan_.match.NewIdOfRole("eos");
      if (id < 0)
        return FailedPrecondition("the model needs this token; name one with --special pad=TOKEN");
    }
    if (id < 0) return moved;
    const int64_t row = plan_.after.leading_rows + id;
    if (!moved.is_array()) return Json(row);
    if (std::find(moved.begin(), moved.end(), row) == moved.end()) moved.insert(moved.begin(), row);
    return moved;
  }

  // An id whose token is gone becomes null, or leaves its list or map.
  Json Moved(const Json& ids, bool all_or_none) const {
    if (const auto id = Count(ids)) return heirs_.contains(*id) ? Json(heirs_.at(*id)) : Json();
    if (!ids.is_structured()) return ids;
    Json moved = ids.is_array() ? Json::array() : Json::object();
    for (const auto& [key, item] : ids.items()) {
      const Json heir = Moved(item, /*all_or_none=*/true);
      if (!heir.is_null()) (ids.is_array() ? moved[moved.size()] : moved[key]) = heir;
    }
    return all_or_none && moved.size() < ids.size() ? Json() : moved;
  }

  Json MovedPairs(const Json& pairs, size_t place_of_ids) const {
    if (!pairs.is_array()) return pairs;
    Json moved = Json::array();
    for (Json pair : pairs) {
      if (pair.is_array() && pair.size() == 2 && !pair[place_of_ids].is_null()) {
        pair[place_of_ids] = Moved(pair[place_of_ids], /*all_or_none=*/true);
        if (pair[place_of_ids].is_null()) continue;
      }
      moved.push_back(std::move(pair));
    }
    return moved;
  }

  const RowPlan& plan_;
  bool needs_padding_;
  v1::WarmStartResponse& report_;
  absl::flat_hash_map<int64_t, int64_t> heirs_;
};

}  // namespace

bool ModelConfig::IsConfigFile(const std::string& name) {
  return name == "config.json" || name == "bert_config.json" || name == kGeneration;
}

absl::StatusOr<ModelConfig> ModelConfig::Parse(std::map<std::string, std::string> files) {
  static const RE2 kCountsFromPadding("(xlm-)?roberta.*|camembert|data2vec-text|longformer|xmod");
  ModelConfig config;
  for (auto& [name, text] : files) {
    text = WithQuotedConstants(std::move(text));
    WS_ASSIGN_OR_RETURN(const Json json, Annotate(ParseJsonObject(text), name));
    if (name == kGeneration) continue;
    config.vocab_size_ = Count(Setting(json, "vocab_size"));
    config.ties_head_ = Setting(json, "tie_word_embeddings") != false;
    config.is_encoder_decoder_ = Setting(json, "is_encoder_decoder") == true;
    const Json type = json.value("model_type", Json());
    config.counts_positions_from_padding_ =
        type.is_string() && RE2::FullMatch(type.get<std::string>(), kCountsFromPadding);
  }
  config.files_ = std::move(files);
  return config;
}

absl::StatusOr<UpdatedConfig> ModelConfig::Update(const RowPlan& plan, bool has_new_tokenizer,
                                                  v1::WarmStartResponse& report) const {
  const Updater updater(plan, is_encoder_decoder_, report);
  UpdatedConfig updated;
  for (const auto& [name, text] : files_) {
    Json json = *ParseJsonObject(text);
    const bool shifts = counts_positions_from_padding_ && name != kGeneration;
    if (shifts) json.emplace("pad_token_id", 1);
    const auto old_padding = Count(Setting(json, "pad_token_id"));
    WS_RETURN_IF_ERROR(updater.Update(name + ": ", name != "bert_config.json", json));
    if (has_new_tokenizer) json.erase("tokenizer_class");
    if (const auto positions = Count(Setting(json, "max_position_embeddings"));
        shifts && old_padding && positions) {
      const auto padding = Count(json["pad_token_id"]);
      if (!padding) {
        return FailedPrecondition(
            "this model counts positions from its padding token, which the new "
            "vocabulary lacks; name one with --special pad=TOKEN");
      }
      updated.position_shift = *padding - *old_padding;
      json["max_position_embeddings"] = *positions + updated.position_shift;
      if (updated.position_shift != 0)
        updater.Tell(name + ": max_position_embeddings", *positions,
                     json["max_position_embeddings"]);
    }
    updated.files[name] = WithBareConstants(ToText(json, 2) + "\n");
  }
  return updated;
}

}  // namespace warmstore
