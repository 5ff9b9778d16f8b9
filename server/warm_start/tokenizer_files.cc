#include "server/warm_start/tokenizer_files.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tensor/errors.h"
#include "wire/json.h"

namespace warmstore {
namespace {

constexpr const char* kSettings = "tokenizer_config.json";

// The first that a tokenizer has decides its class.
constexpr std::pair<const char*, const char*> kClassByFile[] = {
    {"tokenizer.json", "PreTrainedTokenizerFast"},
    {"vocab.txt", "BertTokenizer"},
    {"merges.txt", "GPT2Tokenizer"},
    {"tokenizer.model", "LlamaTokenizer"},
    {"spiece.model", "T5Tokenizer"},
};

bool IsWordPiece(const Vocabulary& vocabulary) {
  return vocabulary.details &&
         std::ranges::any_of(vocabulary.details->flags.As<uint8_t>(),
                             [](uint8_t flags) { return (flags & kStartsWord) != 0; });
}

// Transformers would misread the user's own file if it had a byte-order mark.
std::string AsLines(const StringColumn& tokens) {
  std::string text;
  for (size_t id = 0; id < tokens.size(); ++id) text.append(tokens[id]).push_back('\n');
  return text;
}

bool HasCapitalisedWords(const StringColumn& tokens) {
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (!tokens[id].empty() && absl::ascii_isupper(tokens[id][0])) return true;
  }
  return false;
}

// A token is spelled out, or is the "content" of an object.
void SetRoles(const StringColumn& tokens, const Roles& roles, bool add_missing, Json& settings) {
  for (const auto& [role, id] : roles) {
    const std::string key = role + "_token";
    if (!add_missing && !settings.contains(key)) continue;
    Json& token = settings[key];
    (token.is_object() ? token["content"] : token) = tokens[id];
  }
}

}  // namespace

absl::Status CompleteTokenizerFiles(const Vocabulary& old_vocab, const Roles& roles,
                                    Vocabulary& new_vocab) {
  std::map<std::string, std::string>& files = new_vocab.files;
  const bool is_word_list =
      !files.contains("tokenizer.json") && new_vocab.ids().empty() &&
      (files.contains("vocab.txt") ||
       (files.empty() && IsWordPiece(new_vocab.details ? new_vocab : old_vocab)));
  if (is_word_list) files["vocab.txt"] = AsLines(new_vocab.text);
  const auto* kind = std::ranges::find_if(
      kClassByFile, [&](const auto& entry) { return files.contains(entry.first); });
  if (kind == std::end(kClassByFile)) return absl::OkStatus();

  files.try_emplace(kSettings, "{}");
  for (const char* name : {kSettings, "special_tokens_map.json"}) {
    if (!files.contains(name)) continue;
    WS_ASSIGN_OR_RETURN(const Json given, Annotate(ParseJsonObject(files[name]), name));
    Json settings = given;
    if (name == kSettings) {
      settings.emplace("tokenizer_class", kind->second);
      if (is_word_list) settings.emplace("do_lower_case", !HasCapitalisedWords(new_vocab.text));
    }
    SetRoles(new_vocab.text, roles, name == kSettings, settings);
    if (settings != given) files[name] = ToText(settings, 2) + "\n";
  }
  return absl::OkStatus();
}

}  // namespace warmstore
