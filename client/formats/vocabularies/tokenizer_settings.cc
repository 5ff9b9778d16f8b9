#include "client/formats/vocabularies/tokenizer_settings.h"

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "client/formats/input_file.h"
#include "client/formats/vocabularies/vocab_json.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

namespace dom = simdjson::dom;
namespace fs = std::filesystem;

// A token is written as a string, or as an object with "content".
std::optional<std::string_view> SpellingOf(dom::element token) {
  std::string_view spelling;
  if (token.get(spelling) == simdjson::SUCCESS) return spelling;
  if (token["content"].get(spelling) == simdjson::SUCCESS) return spelling;
  return std::nullopt;
}

absl::Status ReadRoles(dom::object settings, Tokenizer& tokenizer) {
  for (const std::string role : {"bos", "eos", "unk", "pad", "cls", "sep", "mask"}) {
    if (dom::element token; settings[role + "_token"].get(token) == simdjson::SUCCESS) {
      tokenizer.SetRole(role, SpellingOf(token));
    }
  }
  for (const std::string_view key : {"additional_special_tokens", "extra_special_tokens"}) {
    dom::array tokens;
    if (settings[key].get(tokens) != simdjson::SUCCESS) continue;
    for (const dom::element token : tokens) {
      if (const auto spelling = SpellingOf(token)) tokenizer.MarkSpecial(*spelling);
    }
  }
  return absl::OkStatus();
}

absl::Status ReadAddedTokens(dom::object ids, Tokenizer& tokenizer) {
  for (dom::key_value_pair field : ids) {
    WS_ASSIGN_OR_RETURN(const int64_t id, IdOf(field.key, dom::element(field.value)));
    WS_RETURN_IF_ERROR(tokenizer.AddLiteral(id, field.key, /*special=*/false));
  }
  return absl::OkStatus();
}

absl::Status ReadAddedTokensById(dom::object tokens, Tokenizer& tokenizer) {
  for (const dom::key_value_pair field : tokens) {
    int64_t id = 0;
    const std::optional<std::string_view> spelling = SpellingOf(field.value);
    if (!spelling || !absl::SimpleAtoi(std::string(field.key), &id)) {
      return InvalidArgument("added_tokens_decoder[{}] is not an id with its token",
                             Quoted(field.key));
    }
    WS_RETURN_IF_ERROR(tokenizer.AddLiteral(id, *spelling, ValueOr(field.value["special"], false)));
  }
  return absl::OkStatus();
}

absl::Status ReadIfPresent(const fs::path& path, Tokenizer& tokenizer,
                           absl::FunctionRef<absl::Status(dom::object, Tokenizer&)> read) {
  // A broken link counts as present: the roles in it are unknown, not absent.
  if (std::error_code error; !fs::exists(fs::symlink_status(path, error))) return absl::OkStatus();
  tokenizer.is_word_list = false;
  WS_ASSIGN_OR_RETURN(const Buffer contents, ReadWholeFile(path));
  dom::parser parser;
  const absl::StatusOr<dom::object> root = ParseJsonObject(AsText(AsBytes(contents)), parser);
  return Annotate(root.ok() ? read(*root, tokenizer) : root.status(), Quoted(path.native()));
}

}  // namespace

absl::Status ApplyTokenizerSettings(const fs::path& folder, Tokenizer& tokenizer) {
  bool is_complete = false;
  WS_RETURN_IF_ERROR(ReadIfPresent(
      folder / "tokenizer_config.json", tokenizer, [&](dom::object config, Tokenizer& target) {
        dom::object added;
        is_complete = config["added_tokens_decoder"].get(added) == simdjson::SUCCESS;
        if (is_complete) WS_RETURN_IF_ERROR(ReadAddedTokensById(added, target));
        return ReadRoles(config, target);
      }));
  // Transformers ignores the two older files once the config lists the added tokens.
  if (is_complete) return absl::OkStatus();
  WS_RETURN_IF_ERROR(ReadIfPresent(folder / "added_tokens.json", tokenizer, ReadAddedTokens));
  return ReadIfPresent(folder / "special_tokens_map.json", tokenizer, ReadRoles);
}

}  // namespace warmstore
