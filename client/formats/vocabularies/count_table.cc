#include "client/formats/vocabularies/count_table.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "client/formats/lines.h"
#include "client/formats/vocabularies/readers.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

// A token can be spelled with quotes, so only a table full of them is suspect.
bool LooksQuoted(std::string_view token) {
  return token.size() > 2 && token.starts_with('"') && token.ends_with('"');
}

}  // namespace

std::optional<CountedToken> ParseCountLine(std::string_view line) {
  // From 1, so that the token may be a tab.
  const size_t tab = line.find('\t', 1);
  if (tab == std::string_view::npos) return std::nullopt;
  const std::string_view rest = line.substr(tab + 1);
  CountedToken counted{line.substr(0, tab)};
  std::string number(rest.substr(0, rest.find('\t')));
  if (absl::SimpleAtod(number, &counted.count)) return counted;
  // Spreadsheets group digits and add quotes.
  absl::StrReplaceAll({{",", ""}, {" ", ""}, {"\u00a0", ""}, {"\"", ""}}, &number);
  if (!absl::SimpleAtod(number, &counted.count)) return std::nullopt;
  return counted;
}

absl::StatusOr<Vocabulary> ParseCountTable(Buffer contents) {
  // SentencePiece has tokens that are a CR. Lines that CR alone ends still fail below.
  WS_ASSIGN_OR_RETURN(const StringColumn lines,
                      SplitTextLines(std::move(contents), InnerReturns::kKeep));
  Vocabulary vocabulary;
  bool all_quoted = lines.size() > 1;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::optional<CountedToken> counted = ParseCountLine(lines[i]);
    if (!counted) {
      return InvalidArgument("line {}, {}, is not a token, a tab and a number; {}", i + 1,
                             Quoted(lines[i]),
                             i == 0 ? "remove it if it is a heading, and end lines with LF or CRLF"
                                    : "correct it or remove it");
    }
    all_quoted &= LooksQuoted(counted->token);
    vocabulary.text.Append(counted->token);
  }
  if (all_quoted) {
    return InvalidArgument("every token is in quotes, such as {}; save the table without them",
                           Escaped(vocabulary.text[0].substr(0, 80)));
  }
  return vocabulary;
}

}  // namespace warmstore
