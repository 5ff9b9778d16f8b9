#include <fmt/format.h>

#include <numeric>

#include "client/cli/commands.h"
#include "client/cli/initializer_option.h"
#include "client/cli/json_output.h"
#include "client/cli/terminal.h"
#include "client/cpp/client.h"
#include "client/formats/safetensors_writer.h"
#include "proto/conversions.h"
#include "tensor/number_codec.h"

namespace warmstore {
namespace {

struct Matched {
  Vocabulary new_vocab;
  Remapping remapping;
};

// Without an old vocabulary's file, uses the one stored with `ref`.
absl::StatusOr<Matched> Match(const Client& client, const VocabularyPair& pair,
                              const std::string& ref) {
  std::vector<VocabularyPath> paths = {pair.new_vocab};
  if (!pair.old_vocab.path.empty()) paths.push_back(pair.old_vocab);
  WS_ASSIGN_OR_RETURN(std::vector<Vocabulary> files, ReadVocabularies(paths));
  Vocabulary& new_vocab = files.front();
  VocabularyArgument old_vocab = &files.back();
  if (files.size() == 1) old_vocab.emplace<v1::StoredVocabulary>().set_ref(ref);
  VocabRemappingOptions options{pair.offset, pair.count, pair.old_size};
  WS_ASSIGN_OR_RETURN(options.on_duplicate, ParseOnDuplicate(pair.on_duplicate));
  WS_ASSIGN_OR_RETURN(Remapping remapping,
                      client.GenerateVocabRemapping(&new_vocab, old_vocab, options));
  return Matched{std::move(new_vocab), std::move(remapping)};
}

// The first few values of the first few tokens.
void PrintCorner(const Tensor& matrix, const Matched& matched, int64_t offset, int axis) {
  constexpr int64_t kTokens = 10;
  constexpr int64_t kValues = 6;
  if (!IsNumeric(matrix.dtype) || NumElements(matrix.shape) == 0) return;
  const size_t element_size = TraitsOf(matrix.dtype).bits / 8;
  const int64_t tokens = matrix.shape[axis];
  const int64_t values = NumElements(matrix.shape) / tokens;
  std::vector<std::vector<std::string>> table = {{"ID", "TOKEN", "OLD ID", "VALUES"}};
  for (int64_t token = 0; token < std::min(tokens, kTokens); ++token) {
    std::string text;
    for (int64_t i = 0; i < std::min(values, kValues); ++i) {
      const int64_t cell = axis == 0 ? token * values + i : i * tokens + token;
      double value = 0;
      DecodeNumbers(AsBytes(matrix.data).subspan(cell * element_size), matrix.dtype, {&value, 1});
      text += fmt::format("{:< 10.3g}", value);
    }
    const Vocabulary& vocabulary = matched.new_vocab;
    const int64_t id = offset + token;
    const int64_t old_id = matched.remapping.ids()[token];
    table.push_back({std::to_string(id), Escaped(vocabulary.Spell(id)),
                     old_id < 0 ? "new" : std::to_string(old_id),
                     text + (values > kValues ? "..." : "")});
  }
  if (tokens > kTokens) table.push_back({"..."});
  PrintTable(table);
}

}  // namespace

absl::Status RemapVocabCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect(/*may_create_store=*/true));
  WS_ASSIGN_OR_RETURN(const Matched matched, Match(client, vocabularies, ""));
  const std::span<const int64_t> ids = matched.remapping.ids();
  std::string text = invocation.json ? R"({"remapping":[)" : "";
  for (size_t i = 0; i < ids.size(); ++i) {
    const fmt::format_int digits(ids[i]);
    if (invocation.json && i > 0) text += ',';
    text.append(digits.data(), digits.size());
    if (!invocation.json) text += '\n';
  }
  if (invocation.json)
    text += fmt::format("],\"num_present\":{}}}\n", matched.remapping.num_present);
  std::fwrite(text.data(), 1, text.size(), stdout);
  return absl::OkStatus();
}

absl::Status RemapMatrixCommand::Run(const Invocation& invocation) const {
  MatrixRemappingOptions options{.max_rows_in_memory = max_rows_in_memory};
  WS_ASSIGN_OR_RETURN(options.initializer, ParseInitializer(init, seed));
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const v1::ShowResponse shown, client.Show(ref, {&tensor, 1}));
  const std::string pinned = RefOf(shown.version());
  WS_ASSIGN_OR_RETURN(const Matched matched, Match(client, vocabularies, pinned));

  std::span<const int64_t> rows = matched.remapping.ids();
  std::vector<int64_t> every_row;
  if (axis == 1) {
    if (rows.empty()) return InvalidArgument("the new vocabulary has no tokens to make columns of");
    options.col_remapping = rows;
    every_row.resize(shown.tensors(0).shape().empty() ? 0 : shown.tensors(0).shape(0));
    std::iota(every_row.begin(), every_row.end(), 0);
    rows = every_row;
  } else {
    options.new_row_offset = vocabularies.offset;
  }
  WS_ASSIGN_OR_RETURN(const Tensor matrix,
                      client.LoadAndRemapMatrix(pinned, tensor, rows, options));
  if (!out.empty()) {
    const TensorSource source =
        WholeTensor(tensor, matrix.dtype, matrix.shape, AsBytes(matrix.data));
    WS_RETURN_IF_ERROR(WriteSafetensorsFile(out, {&source, 1}, {.overwrite = overwrite}));
  }

  const int64_t kept = matched.remapping.num_present;
  const int64_t added = matrix.shape[axis] - kept;
  if (invocation.json) {
    PrintJson({{"ref", pinned},
               {"tensor", tensor},
               {"dtype", NameOf(matrix.dtype)},
               {"shape", matrix.shape},
               {"kept", kept},
               {"new", added}});
    return absl::OkStatus();
  }
  fmt::print("{} in {}: {} -> {}, {} kept, {} new\n", Quoted(tensor), pinned,
             ToString(ShapeOf(shown.tensors(0))), ToString(matrix.shape), kept, added);
  if (out.empty()) PrintCorner(matrix, matched, vocabularies.offset, axis);
  return absl::OkStatus();
}

}  // namespace warmstore
