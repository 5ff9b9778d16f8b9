#include "client/formats/vocabulary_file.h"

#include "client/formats/input_file.h"
#include "client/formats/lines.h"

namespace warmstore {
namespace {

absl::StatusOr<Vocabulary> Parse(Buffer contents, std::string_view format) {
  if (format != "raw-lines") WS_RETURN_IF_ERROR(CheckIsText(AsText(AsBytes(contents))));
  WS_ASSIGN_OR_RETURN(StringColumn lines, SplitLines(std::move(contents)));
  if (format == "decimal") return ParseDecimalIds(lines);
  return Vocabulary{.text = std::move(lines)};
}

}  // namespace

absl::StatusOr<Vocabulary> ReadVocabularyFile(const std::filesystem::path& path,
                                              std::string_view format) {
  if (format != "auto" && format != "lines" && format != "raw-lines" && format != "decimal") {
    return InvalidArgument("{} is not a vocabulary format; use lines, raw-lines or decimal",
                           Quoted(format));
  }
  WS_ASSIGN_OR_RETURN(Buffer contents, ReadWholeFile(path));
  absl::StatusOr<Vocabulary> vocabulary = Parse(std::move(contents), format);
  WS_RETURN_IF_ERROR(Annotate(vocabulary.status(), Quoted(path.native())));
  return vocabulary;
}

}  // namespace warmstore
