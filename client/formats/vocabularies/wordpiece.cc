// BERT's vocab.txt: one token on each line, with "##" before those that go on with a word.
#include "client/formats/lines.h"
#include "client/formats/vocabularies/readers.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<Tokenizer> ParseWordPiece(Buffer contents) {
  WS_ASSIGN_OR_RETURN(const StringColumn lines, SplitTextLines(std::move(contents)));
  Tokenizer tokenizer;
  tokenizer.notation = {.starts_words = true, .continuation = "##"};
  bool all_padded = lines.size() > 1;
  for (int64_t id = 0; id < std::ssize(lines); ++id) {
    all_padded &= lines[id].find_first_of(" \t") != std::string_view::npos;
    WS_RETURN_IF_ERROR(tokenizer.AddPiece(id, lines[id]));
  }
  if (all_padded) {
    return InvalidArgument(
        "every line, such as {}, has a space or a tab, which no WordPiece token does; leave only "
        "the token on each line",
        Quoted(lines[0]));
  }
  return tokenizer;
}

}  // namespace warmstore
