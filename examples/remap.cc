// Imports a checkpoint into a running server and moves one of its tensors to a
// new vocabulary:
//
//   remap_example CHECKPOINT TENSOR OLD_VOCAB NEW_VOCAB

#include <fmt/core.h>

#include "client/cpp/client.h"
#include "client/formats/vocabulary_file.h"

namespace ws = warmstore;

namespace {

absl::Status Remap(const char* checkpoint, const char* tensor, const char* old_path,
                   const char* new_path) {
  WS_ASSIGN_OR_RETURN(const ws::Client client, ws::Client::Connect());
  WS_ASSIGN_OR_RETURN(const auto version, client.Import(checkpoint, "example"));

  WS_ASSIGN_OR_RETURN(const ws::Vocabulary old_vocab, ws::ReadVocabularyFile(old_path));
  WS_ASSIGN_OR_RETURN(const ws::Vocabulary new_vocab, ws::ReadVocabularyFile(new_path));
  WS_ASSIGN_OR_RETURN(const ws::Remapping remapping,
                      client.GenerateVocabRemapping(&new_vocab, &old_vocab));

  ws::MatrixRemappingOptions options;
  options.initializer.emplace().mutable_normal()->set_stddev(0.02);
  WS_ASSIGN_OR_RETURN(const ws::Tensor matrix, client.LoadAndRemapMatrix(ws::RefOf(version), tensor,
                                                                         remapping.ids(), options));
  fmt::print("{} now has shape {}, with {} rows kept\n", tensor, ws::ToString(matrix.shape),
             remapping.num_present);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 5 ? Remap(argv[1], argv[2], argv[3], argv[4])
                : ws::InvalidArgument("usage: CHECKPOINT TENSOR OLD_VOCAB NEW_VOCAB");
  if (!status.ok()) std::fprintf(stderr, "%s\n", ws::MessageOf(status).c_str());
  return status.ok() ? 0 : 1;
}
