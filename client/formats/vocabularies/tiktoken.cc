#include "client/formats/vocabularies/tiktoken.h"

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "client/formats/lines.h"
#include "client/formats/vocabularies/readers.h"
#include "tensor/errors.h"

namespace warmstore {

std::optional<RankedToken> ParseTiktokenLine(std::string_view line) {
  const size_t gap = line.find_first_of(" \t");
  if (gap == 0 || gap == std::string_view::npos) return std::nullopt;
  RankedToken token{};
  if (!absl::SimpleAtoi(std::string(line.substr(gap)), &token.id)) return std::nullopt;
  const std::string base64(line.substr(0, gap));
  if (base64 == "=") return token;  // Whisper's empty token.
  if (base64.size() % 4 != 0 || !absl::Base64Unescape(base64, &token.bytes)) return std::nullopt;
  return token;
}

absl::StatusOr<Tokenizer> ParseTiktoken(Buffer contents) {
  WS_ASSIGN_OR_RETURN(const StringColumn lines, SplitTextLines(std::move(contents)));
  Tokenizer tokenizer;
  tokenizer.lists_special_tokens = true;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::optional<RankedToken> token = ParseTiktokenLine(lines[i]);
    if (!token) {
      return InvalidArgument("line {}, {}, is not a base64 token, a space and an id", i + 1,
                             Quoted(lines[i]));
    }
    const absl::Status status = tokenizer.AddPiece(token->id, token->bytes);
    if (!status.ok()) return Annotate(status, fmt::format("line {}", i + 1));
  }
  return tokenizer;
}

}  // namespace warmstore
