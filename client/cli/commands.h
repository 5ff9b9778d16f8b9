// The client commands of `warmstore`. Each prints its result to stdout.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/warm_start_options.h"
#include "client/cpp/checkpoint_output.h"

namespace warmstore {

class Client;
class ProgressBar;

inline constexpr const char* kInitializerSyntax =
    "zeros, constant:VALUE, normal[:STDDEV[:MEAN]], truncated_normal[:STDDEV[:MEAN]] or "
    "uniform[:MIN:MAX]";

// What every client command takes.
struct Invocation {
  // Only a command that saves may make a new store: to others that is a typo.
  absl::StatusOr<Client> Connect(bool may_create_store = false) const;

  std::string server;
  std::string store;
  std::optional<double> timeout;
  bool json = false;
  std::string token;
};

struct ImportCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string path;
  std::string name;
  std::optional<int64_t> step;
  VocabularyPath vocab;
};

// What export and convert both take.
struct OutputFlags {
  absl::StatusOr<OutputOptions> Parse(CheckpointFormat usual, ProgressBar& bar) const;

  std::string format;
  std::string select;
  std::string dtype;
  std::optional<int64_t> max_shard_size;
};

struct ExportCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string ref;
  std::string path;
  OutputFlags output;
  std::string assets_from;
  bool overwrite = false;
};

struct WarmStartCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string source;
  std::string name;
  std::optional<int64_t> step;
  WarmStartOptions options;
};

struct ConvertCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string in;
  std::string out;
  OutputFlags output;
  WarmStartOptions options;
};

struct CopyCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string ref;
  bool all = false;
  std::string to_server;
  std::string to_store;
  std::string name;
};

struct DiffCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string old_ref;
  std::string new_ref;
};

struct ListCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string name;
};

struct ShowCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string ref;
};

struct VerifyCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string ref;
};

struct RemoveCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string ref;
  bool all = false;
};

struct MoveCommand {
  absl::Status Run(const Invocation& invocation) const;

  bool is_rewind;  // Or else a restore.
  std::string ref;
};

struct RetainCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string ref;
  std::optional<bool> pinned;
  int64_t keep_last = 0;
  int64_t keep_every = 0;
  int64_t keep_best = 0;
  std::string metric;
  bool higher_is_better = false;
  bool off = false;
};

// With a store, it starts no private server.
struct HealthCommand {
  absl::Status Run(const Invocation& invocation) const;
};

struct CollectCommand {
  absl::Status Run(const Invocation& invocation) const;
};

struct RepairCommand {
  absl::Status Run(const Invocation& invocation) const;
};

// The vocabularies of both remapping commands.
struct VocabularyPair {
  VocabularyPath new_vocab;
  VocabularyPath old_vocab;
  int64_t offset = 0;
  std::optional<int64_t> count;
  int64_t old_size = -1;
  std::string on_duplicate = "error";
};

struct RemapVocabCommand {
  absl::Status Run(const Invocation& invocation) const;

  VocabularyPair vocabularies;
};

struct RemapMatrixCommand {
  absl::Status Run(const Invocation& invocation) const;

  std::string ref;
  std::string tensor;
  VocabularyPair vocabularies;
  int axis = 0;
  std::string init = "zeros";
  uint64_t seed = 0;
  int64_t max_rows_in_memory = -1;
  std::string out;
  bool overwrite = false;
};

}  // namespace warmstore
