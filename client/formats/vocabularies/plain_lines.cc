// One token on each line. Tabs and spaces belong to the token, as in TensorFlow.
#include "absl/strings/ascii.h"
#include "client/formats/lines.h"
#include "client/formats/vocabularies/readers.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<Vocabulary> ParseRawLines(Buffer contents) {
  WS_ASSIGN_OR_RETURN(StringColumn lines, SplitLines(std::move(contents)));
  return Vocabulary{.text = std::move(lines)};
}

absl::StatusOr<Vocabulary> ParseLines(Buffer contents) {
  WS_RETURN_IF_ERROR(CheckIsText(AsText(AsBytes(contents)),
                                 ", or compare its bytes with the format \"raw-lines\""));
  return ParseRawLines(std::move(contents));
}

absl::StatusOr<Vocabulary> ParseDecimalLines(Buffer contents) {
  WS_ASSIGN_OR_RETURN(const StringColumn lines, SplitTextLines(std::move(contents)));
  absl::StatusOr<Vocabulary> ids = ParseDecimalIds(lines);
  if (ids.ok()) return ids;
  // Blanks around ids are rare, so only a file that fails pays for the copy.
  StringColumn trimmed;
  for (size_t i = 0; i < lines.size(); ++i) {
    const absl::string_view id = absl::StripAsciiWhitespace({lines[i].data(), lines[i].size()});
    trimmed.Append({id.data(), id.size()});
  }
  return ParseDecimalIds(trimmed);
}

}  // namespace warmstore
