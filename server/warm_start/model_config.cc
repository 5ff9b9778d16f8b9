#include "server/warm_start/model_config.h"

#include <re2/re2.h>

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

// Multimodal models keep their language model's settings one level down.
const Json& Setting(const Json& config, const char* key) {
  static const Json kAbsent;
  if (config.contains(key)) return config[key];
  return config.contains("text_config") ? Setting(config["text_config"], key) : kAbsent;
}

std::optional<int64_t> Count(const Json& value) {
  return value.is_number_unsigned() ? std::optional(value.get<int64_t>()) : std::nullopt;
}

class Updater {
 public:
  explicit Updater(const RowPlan& plan) : plan_(plan) {
    for (int64_t row = 0; row < plan.after.used_rows(); ++row) {
      if (const int64_t source = plan.SourceOf(row, /*one_heir=*/true); source >= 0) {
        heirs_[source] = row;
      }
    }
  }

  void Update(Json& config) const {
    static const RE2 kHoldsIds(".*token_(id|ids|index)|.*suppress_tokens|bad_words_ids");
    const Json old = config;
    for (auto&& [key, value] : config.items()) {
      if (key.ends_with("vocab_size") && key != "type_vocab_size" && value == plan_.before.rows) {
        value = plan_.after.rows;
      } else if (RE2::FullMatch(key, kHoldsIds)) {
        // "decoder_start_token_id" and its kind repeat the id of a role.
        const Json moved = Moved(value, /*all_or_none=*/false);
        value = moved.is_null() ? RowOfRoleWithId(old, value) : moved;
      } else if (key == "forced_decoder_ids" && value.is_array()) {
        for (Json& pair : value) {
          if (pair.is_array() && pair.size() == 2) pair[1] = Moved(pair[1], false);
        }
      } else if (value.is_object()) {
        Update(value);
      }
    }
  }

  // A role's own token comes before whichever token inherits its old row.
  void SetRoles(Json& config, bool add_missing) const {
    for (const auto& [role, id] : plan_.match.new_roles) {
      const std::string key = role + "_token_id";
      const bool is_usual = role == "bos" || role == "eos" || role == "pad";
      if (!config.contains(key) && !(add_missing && is_usual)) continue;
      const int64_t row = plan_.after.leading_rows + id;
      Json& value = config[key];
      if (!value.is_array()) {
        value = row;
      } else if (std::find(value.begin(), value.end(), row) == value.end()) {
        value.insert(value.begin(), row);
      }
    }
    if (config.contains("text_config") && config["text_config"].is_object()) {
      SetRoles(config["text_config"], add_missing);
    }
  }

  // An id whose token is gone becomes null, or leaves its list.
  Json Moved(const Json& ids, bool all_or_none) const {
    if (const auto id = Count(ids)) return heirs_.contains(*id) ? Json(heirs_.at(*id)) : Json();
    if (!ids.is_array()) return ids;
    Json moved = Json::array();
    for (const Json& item : ids) {
      const Json heir = Moved(item, /*all_or_none=*/true);
      if (!heir.is_null()) moved.push_back(heir);
    }
    return all_or_none && moved.size() < ids.size() ? Json() : moved;
  }

 private:
  Json RowOfRoleWithId(const Json& old_config, const Json& old_id) const {
    for (const auto& [role, id] : plan_.match.new_roles) {
      if (!old_id.is_null() && old_config.value(role + "_token_id", Json()) == old_id) {
        return plan_.after.leading_rows + id;
      }
    }
    return {};
  }

  const RowPlan& plan_;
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
    if (const Json& type = Setting(json, "model_type");
        type.is_string() && RE2::FullMatch(type.get<std::string>(), kCountsFromPadding)) {
      config.first_position_ = Count(Setting(json, "pad_token_id")).value_or(1);
    }
  }
  config.files_ = std::move(files);
  return config;
}

int64_t ModelConfig::PositionShift(const RowPlan& plan) const {
  if (!first_position_) return 0;
  Json config = {{"pad_token_id", *first_position_}};
  const Updater updater(plan);
  updater.Update(config);
  updater.SetRoles(config, false);
  return Count(config["pad_token_id"]).value_or(*first_position_) - *first_position_;
}

std::map<std::string, std::string> ModelConfig::Updated(const RowPlan& plan,
                                                        bool has_new_tokenizer) const {
  const Updater updater(plan);
  std::map<std::string, std::string> files;
  for (const auto& [name, text] : files_) {
    Json json = *ParseJsonObject(text);
    // Transformers would give the role of an id that is left out to another token.
    const bool add_missing = name != "bert_config.json";
    updater.Update(json);
    updater.SetRoles(json, add_missing);
    if (has_new_tokenizer) json.erase("tokenizer_class");
    if (const auto positions = Count(Setting(json, "max_position_embeddings"));
        positions && first_position_) {
      json["max_position_embeddings"] = *positions + PositionShift(plan);
      json["pad_token_id"] = *first_position_ + PositionShift(plan);
    }
    files[name] = WithBareConstants(ToText(json, 2) + "\n");
  }
  return files;
}

}  // namespace warmstore
