// The `warmstore` program: the only place where the server and the client meet.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>

#include "client/cli/commands.h"
#include "client/formats/vocabulary_file.h"
#include "server/serve.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

enum ExitCode : uint8_t { kSuccess = 0, kFailure = 1, kUsage = 2 };

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "warmstore " WARMSTORE_VERSION);
    app_.require_subcommand(1);
    app_.fallthrough();
    CLI::Option* server = app_.add_option("--server", invocation_.server,
                                          "A server's address [WARMSTORE_SERVER, 127.0.0.1:7070]");
    app_.add_option("--store", invocation_.store, "Work on this folder, with no server to set up")
        ->excludes(server);
    app_.add_flag("--json", invocation_.json, "Print the result as JSON");
    app_.add_option("--timeout", invocation_.timeout, "Give each call this many seconds");
    // For the Python package, which needs the code as well as the message.
    app_.add_option("--status-fd", status_descriptor_)->group("");
    AddServe();
    AddBundleCommands();
    AddRemapCommands();
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (argc == 1) std::fputs(app_.help().c_str(), stderr);
      return app_.exit(error) == 0 ? kSuccess : kUsage;
    }
    absl::Status status = action_();
    if (status.ok() && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
      status = SystemError("write to", "stdout");
    }
    if (status.ok()) return kSuccess;
    if (status_descriptor_) {
      dprintf(*status_descriptor_, "%d %s", status.raw_code(), MessageOf(status).c_str());
    } else {
      fmt::print(stderr, "warmstore: {}\n", MessageOf(status));
    }
    return kFailure;
  }

 private:
  template <typename Command>
  CLI::App& Add(const std::string& name, const std::string& summary, const Command& command) {
    CLI::App& parser = *app_.add_subcommand(name, summary);
    parser.footer("Also takes --server ADDR or --store DIR, and --json.");
    parser.callback([&] { action_ = [&] { return command.Run(invocation_); }; });
    return parser;
  }

  void AddServe() {
    CLI::App& serve = *app_.add_subcommand("serve", "Run a server");
    serve.add_option("--store", serve_.store, "The store's folder, made if missing")->required();
    serve.add_option("--listen", serve_.listen, "HOST:PORT (port 0 picks one) or unix:PATH")
        ->capture_default_str();
    serve.add_flag("--private", serve_.is_private)->group("");
    serve.callback([&] { action_ = [&] { return Serve(serve_); }; });
  }

  void AddBundleCommands() {
    CLI::App& import = Add("import", "Store a TensorFlow or safetensors checkpoint", import_);
    import.add_option("PATH", import_.path, "A file, prefix or folder")->required();
    import.add_option("NAME", import_.name, "The bundle to save it in")->required();
    import.add_option("--step", import_.step, "Its step [the highest plus one]");
    AddVocabulary(import, "--vocab", import_.vocab, "A vocabulary to store with it");

    Add("ls", "List versions", list_).add_option("NAME", list_.name, "Only this bundle's");
    Add("show", "Describe a version", show_).add_option("REF", show_.ref)->required();
    Add("verify", "Check stored bytes against their checksums", verify_)
        .add_option("REF", verify_.ref, "Only this version");

    CLI::App& remove = Add("rm", "Delete a version", remove_);
    remove.add_option("REF", remove_.ref, "NAME@STEP, or NAME with --all")
        ->required()
        ->check([](const std::string& ref) { return ref.empty() ? "it is empty" : ""; });
    remove.add_flag("--all", remove_.all, "Delete every version of the bundle");
  }

  void AddRemapCommands() {
    CLI::App& vocab = Add("remap-vocab", "Print each new token's old id, or -1", remap_vocab_);
    AddVocabularyPair(vocab, remap_vocab_.vocabularies);
    vocab.get_option("--old")->required();

    RemapMatrixCommand& command = remap_matrix_;
    CLI::App& matrix = Add("remap-matrix", "Remap one tensor to a new vocabulary", command);
    matrix.add_option("REF", command.ref)->required();
    matrix.add_option("TENSOR", command.tensor)->required();
    AddVocabularyPair(matrix, command.vocabularies);
    matrix.get_option("--old")->description("The old vocabulary [the one stored with REF]");
    matrix.add_option("--axis", command.axis, "The axis that the vocabulary indexes")
        ->check(CLI::Range(0, 1))
        ->capture_default_str();
    matrix.add_option("--init", command.init, kInitializerSyntax)->capture_default_str();
    matrix.add_option("--seed", command.seed, "Seeds a random --init");
    matrix.add_option("--max-rows-in-memory", command.max_rows_in_memory,
                      "The most old rows that the server reads at once");
    matrix.add_option("--out", command.out, "A .safetensors file for the result");
    matrix.add_flag("--overwrite", command.overwrite, "Replace that file if it exists");
  }

  static CLI::Option* AddVocabulary(CLI::App& parser, const std::string& flag,
                                    VocabularyPath& option, const std::string& summary) {
    CLI::Option* path = parser.add_option(flag, option.path, summary);
    parser.add_option(flag + "-format", option.format,
 fmt::format("Its format: {}", fmt::join(VocabularyFormatNames(), ", ")));
    return path;
  }

  static void AddVocabularyPair(CLI::App& parser, VocabularyPair& pair) {
    AddVocabulary(parser, "--new", pair.new_vocab, "The new vocabulary")->required();
    AddVocabulary(parser, "--old", pair.old_vocab, "The old vocabulary");
    parser.add_option("--offset", pair.offset, "The first new token to look up");
    parser.add_option("--count", pair.count, "How many new tokens to look up [all]");
    parser.add_option("--old-size", pair.old_size, "Use only this many old tokens [all]");
    parser.add_option("--on-duplicate", pair.on_duplicate, "For an old token that stands twice")
        ->check(CLI::IsMember({"error", "first", "last"}))
        ->capture_default_str();
  }

  CLI::App app_{"Stores checkpoints, and remaps them to new vocabularies.", "warmstore"};
  std::function<absl::Status()> action_;
  Invocation invocation_;
  std::optional<int> status_descriptor_;
  ServeOptions serve_;
  ImportCommand import_;
  ListCommand list_;
  ShowCommand show_;
  VerifyCommand verify_;
  RemoveCommand remove_;
  RemapVocabCommand remap_vocab_;
  RemapMatrixCommand remap_matrix_;
};

}  // namespace
}  // namespace warmstore

int main(int argc, char** argv) {
  try {
    return warmstore::CommandLine().Run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "warmstore: %s\n", error.what());
    return warmstore::kFailure;
  }
}
