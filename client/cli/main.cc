// The `warmstore` program: the only place where the server and the client meet.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands.h"
#include "client/cli/config_file.h"
#include "client/formats/vocabulary_file.h"
#include "server/serve.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

enum ExitCode : uint8_t { kSuccess = 0, kFailure = 1, kUsage = 2 };

constexpr const char* kOutputPaths = "A folder, a .safetensors file or a TensorFlow prefix";

struct ConfigFile final : CLI::ConfigTOML {
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const absl::StatusOr<std::vector<Setting>> settings = ReadSettings(input);
    if (!settings.ok()) throw CLI::ConfigError("--config: " + MessageOf(settings.status()));
    std::vector<CLI::ConfigItem> items;
    for (const auto& [tables, name, value] : *settings) {
      CLI::ConfigItem& item = items.emplace_back();
      item.parents = tables;
      item.name = name;
      item.inputs = {value};
    }
    return items;
  }
};

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "warmstore " WARMSTORE_VERSION);
    app_.require_subcommand(1);
    app_.fallthrough();
    CLI::Option* server = app_.add_option(
        "--server", invocation_.server,
        fmt::format("An address, or several with commas [WARMSTORE_SERVER, {}]", kDefaultAddress));
    app_.add_option("--store", invocation_.store, "Work on this folder, with no server to set up")
        ->excludes(server);
    app_.add_flag("--json", invocation_.json, "Print the result as JSON");
    app_.add_option("--timeout", invocation_.timeout, "Give each call this many seconds");
    app_.set_config("--config", "", "A TOML file, with serve's options under [serve]");
    app_.config_formatter(std::make_shared<ConfigFile>())->allow_config_extras(false);
    // For the Python package, which needs the code as well as the message.
    app_.add_option("--status-fd", status_descriptor_)->group("");
    AddServe();
    AddBundleCommands();
    AddUpkeepCommands();
    AddWarmStartCommands();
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
    // Only now, or a mistake in one of these would fail every client command too.
    serve.preparse_callback([&](size_t) {
      for (CLI::Option* option : serve.get_options()) {
        if (option == serve.get_help_ptr() || option->get_group().empty()) continue;
        option->envname("WARMSTORE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                                           option->get_lnames()[0], {{"-", "_"}})));
      }
    });
    const auto add = [&](const std::string& flag, auto& value, const std::string& help) {
      if constexpr (std::is_same_v<decltype(value), bool&>) {
        return serve.add_flag(flag, value, help);
      } else {
        return serve.add_option(flag, value, help)->capture_default_str();
      }
    };
    add("--store", serve_.store, "The store's folder, made if missing")->required();
    add("--listen", serve_.listen, "HOST:PORT (port 0 picks one) or unix:PATH");
    add("--tls-cert", serve_.tls.cert, "A PEM certificate chain, which turns TLS on");
    add("--tls-key", serve_.tls.key, "Its private key");
    add("--tls-client-ca", serve_.tls.ca, "Only take clients with a certificate from this CA");
    add("--allow-plaintext", serve_.allows_plaintext, "Listen beyond loopback without TLS");
    add("--metrics-listen", serve_.metrics_listen, "HOST:PORT for Prometheus's /metrics");
    add("--log-format", serve_.log_format, "")->check(CLI::IsMember({"text", "json"}));
    add("--data-root", serve_.data_root,
        "The only folder, or s3://BUCKET/PREFIX, that pipelines may read");
    const auto add_size = [&](const std::string& flag, size_t& value, const std::string& help,
                              size_t least) {
      return add(flag, value, help)
          ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description("SIZE"))
          ->check(CLI::Range(least, size_t{1} << 50).description(""));
    };
    add_size("--memory-limit", serve_.memory_limit, "The most memory for all its work",
             size_t{64} << 20)
        ->default_str("half of all");
    add("--objects", serve_.objects,
        "Keep the store in s3://BUCKET/PREFIX, as one of its replicas");
    add_size("--objects-cache", serve_.objects_cache,
             "The most disk for what is read from a bucket", size_t{16} << 20)
        ->default_str("4GiB");
    add("--objects-grace", serve_.objects_grace_seconds,
        "Keep unused objects for this many seconds")
        ->check(CLI::Range(1.0, 1e9).description(""));
    add("--max-calls", serve_.max_calls, "The most calls at a time")
        ->check(CLI::Range(1, INT_MAX).description(""));
    add("--max-iterators", serve_.max_iterators, "The most iterators at a time")
        ->check(CLI::Range(1, INT_MAX).description(""));
    add_size("--iterator-memory", serve_.iterator_memory,
             "The most that one pipeline's buffers hold", size_t{1} << 20)
        ->default_str("1GiB");
    add("--iterator-idle", serve_.iterator_idle_seconds,
        "Drop an iterator that is not read for this many seconds")
        ->check(CLI::PositiveNumber.description(""));
    add("--snapshot-spacing", serve_.snapshot_spacing,
        "Scales the work between an iterator's snapshots, which a restore redoes")
        ->check(CLI::NonNegativeNumber.description(""));
    serve.footer("Also takes --config FILE.");
    serve.add_flag("--private", serve_.is_private)->group("");
    serve.callback([&] { action_ = [&] { return Serve(serve_); }; });
    Add("health", "Succeed if a server is running, and takes the token", health_);
  }

  void AddBundleCommands() {
    CLI::App& import =
        Add("import", "Store a TensorFlow, safetensors or Hugging Face checkpoint", import_);
    import.add_option("PATH", import_.path, "A file, prefix or folder")->required();
    import.add_option("NAME", import_.name, "The bundle to save it in")->required();
    import.add_option("--step", import_.step, "Its step [the highest plus one]");
    AddVocabulary(import, "--vocab", import_.vocab, "A vocabulary to store with it");

    CLI::App& exporting = Add("export", "Write a version as files", export_);
    exporting.add_option("REF", export_.ref)->required();
    exporting.add_option("PATH", export_.path, kOutputPaths)->required();
    AddOutput(exporting, export_.output, "safetensors");
    exporting.add_option("--assets-from", export_.assets_from,
                         "Take the config and tokenizer files from this ref");
    exporting.add_flag("--overwrite", export_.overwrite, "Replace files that exist");

    CLI::App& copy = Add("copy", "Copy versions to another store", copy_);
    copy.add_option("REF", copy_.ref, "A version, or with --all a bundle");
    copy.add_flag("--all", copy_.all, "Every version of the bundle, or of the store");
    copy.add_option("--to-server", copy_.to_server, "Its token may be in WARMSTORE_TO_TOKEN");
    copy.add_option("--to-store", copy_.to_store, "A folder");
    copy.add_option("--name", copy_.name, "The bundle to save them in [their own]");

    CLI::App& diff = Add("diff", "Say which tensors differ, and by how much", diff_);
    diff.add_option("OLD_REF", diff_.old_ref)->required();
    diff.add_option("NEW_REF", diff_.new_ref)->required();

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

  void AddUpkeepCommands() {
    Add("rewind", "Set the steps after a ref aside", rewind_)
        .add_option("REF", rewind_.ref)
        ->required();
    Add("restore", "Bring back versions that were set aside", restore_)
        .add_option("REF", restore_.ref, "Such as run~1")
        ->required();
    Add("pin", "Keep a version from being deleted", pin_).add_option("REF", pin_.ref)->required();
    Add("unpin", "Undo pin", unpin_).add_option("REF", unpin_.ref)->required();

    CLI::App& retain = Add("retain", "Show or set which old versions of a bundle stay", retain_);
    retain.add_option("NAME", retain_.ref)->required();
    CLI::Option* off = retain.add_flag("--off", retain_.off, "Keep them all again");
    const auto add_count = [&](const char* flag, int64_t& count, const char* summary) {
      return retain.add_option(flag, count, summary)
          ->check(CLI::PositiveNumber.description(""))
          ->excludes(off);
    };
    add_count("--keep-last", retain_.keep_last, "This many of the highest steps");
    add_count("--keep-every", retain_.keep_every, "Steps that are a multiple of this");
    CLI::Option* best =
        add_count("--keep-best", retain_.keep_best, "This many with the lowest metric");
    retain.add_option("--metric", retain_.metric, "A key of the metadata")->needs(best);
    retain.add_flag("--higher-is-better", retain_.higher_is_better, "Or the highest")->needs(best);

    Add("gc", "Give back all unused space now", collect_);
    Add("repair", "Mend damaged versions, or set them aside", repair_);
  }

  void AddWarmStartCommands() {
    CLI::App& start = Add("warm-start", "Move a version to a new vocabulary", warm_start_);
    start.add_option("SRC_REF", warm_start_.source)->required();
    start.add_option("DST_NAME", warm_start_.name, "The bundle to save the result in")->required();
    start.add_option("--step", warm_start_.step, "Its step [the highest plus one]");
    AddWarmStartOptions(start, warm_start_.options);

    CLI::App& convert = Add("convert", "The same from files to files, with no server", convert_);
    convert.footer("Also takes --json.");
    convert.add_option("IN", convert_.in, "Whatever import takes")->required();
    convert.add_option("OUT", convert_.out, kOutputPaths)->required();
    AddOutput(convert, convert_.output, "that of IN");
    AddWarmStartOptions(convert, convert_.options);
  }

  static void AddOutput(CLI::App& parser, OutputFlags& flags, const std::string& usual_format) {
    parser.add_option("--format", flags.format, "[" + usual_format + "]")
        ->check(CLI::IsMember({"safetensors", "tf"}));
    parser.add_option("--select", flags.select, "Only tensors with this prefix, which is removed");
    parser.add_option("--dtype", flags.dtype, "Cast floats to bf16, f16, f32 or f64");
    parser.add_option("--max-shard-size", flags.max_shard_size, "Of a safetensors shard [5GB]")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description("SIZE"));
  }

  static void AddWarmStartOptions(CLI::App& parser, WarmStartOptions& options) {
    const auto add_repeated = [&](const char* flag, std::vector<std::string>& values,
                                  const char* summary) {
      parser.add_option(flag, values, summary)->allow_extra_args(false);
    };
    RemapOptions& remap = options.remap;
    AddVocabulary(parser, "--new-vocab", remap.new_vocab, "A file, or a tokenizer's folder");
    AddVocabulary(parser, "--old-vocab", remap.old_vocab, "[the one stored with the model]");
    parser.add_option("--vocab-name", remap.name, "Which of several stored vocabularies changes");
    add_repeated("--tensor", remap.tensors, "NAME[:AXIS] or a pattern [those that are certain]");
    add_repeated("--exclude", remap.exclude,
                 "A tensor or pattern that the vocabulary does not index");
    parser.add_option("--init", remap.init, fmt::format("{}, {}", kRuleSyntax, kInitializerSyntax));
    parser.add_option("--seed", options.seed, "Seeds random rows");
    parser.add_option("--leading-rows", remap.leading_rows, "Rows before the first token's");
    parser.add_option("--oov-buckets", remap.oov_buckets,
                      "Hash buckets after the last token's row");
    parser.add_option("--new-leading-rows", remap.new_leading_rows, "If their number changes");
    parser.add_option("--new-oov-buckets", remap.new_oov_buckets, "If their number changes");
    parser.add_option("--old-rows", remap.old_rows, "The old tables' height, padding included");
    CLI::Option* rows =
        parser.add_option("--rows", remap.rows, "Pad the new tables to this height");
    parser.add_option("--pad-to-multiple", remap.pad_to_multiple, "Or to a multiple of this")
        ->excludes(rows);
    add_repeated("--special", remap.special, "ROLE=TOKEN, such as eos=</s>");
    parser.add_option(
        "--min-kept", remap.min_kept,
        "Refuse to keep a smaller part of the old tokens [0.25 between tokenizers, else 0.5]");
    AddOnDuplicate(parser, remap.on_duplicate);
    parser.add_option("--plan", options.plan,
                      "A JSON file with these options for many vocabularies");
    add_repeated("--rename", options.renames, "OLD=NEW, each with at most one *");
    AddMaxRows(parser, options.max_rows_in_memory);
    parser.add_flag("--dry-run", options.dry_run, "Check and report, but write no model");
    parser.add_option("--report", options.report, "Also write the report as an HTML page");
    parser.add_flag("--overwrite", options.overwrite, "Replace files that exist");
  }

  static void AddMaxRows(CLI::App& parser, int64_t& rows) {
    parser.add_option("--max-rows-in-memory", rows,
                      "The most old rows that the server reads at once");
  }

  static void AddOnDuplicate(CLI::App& parser, std::string& rule) {
    parser.add_option("--on-duplicate", rule, "For an old token that stands twice")
        ->check(CLI::IsMember({"error", "first", "last"}))
        ->capture_default_str();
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
    AddMaxRows(matrix, command.max_rows_in_memory);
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
    AddOnDuplicate(parser, pair.on_duplicate);
  }

  CLI::App app_{"Stores checkpoints, and remaps them to new vocabularies.", "warmstore"};
  std::function<absl::Status()> action_;
  Invocation invocation_;
  std::optional<int> status_descriptor_;
  ServeOptions serve_;
  HealthCommand health_;
  ImportCommand import_;
  ExportCommand export_;
  CopyCommand copy_;
  DiffCommand diff_;
  WarmStartCommand warm_start_;
  ConvertCommand convert_;
  MoveCommand rewind_{.is_rewind = true};
  MoveCommand restore_{.is_rewind = false};
  RetainCommand retain_;
  RetainCommand pin_{.pinned = true};
  RetainCommand unpin_{.pinned = false};
  CollectCommand collect_;
  RepairCommand repair_;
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
