// warm-start and convert.

#include <unistd.h>

#include <deque>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands.h"
#include "client/cli/initializer_option.h"
#include "client/cli/json_output.h"
#include "client/cli/terminal.h"
#include "client/cli/warm_start_report.h"
#include "client/cpp/converting.h"
#include "client/formats/model_folder.h"
#include "client/formats/staged_files.h"
#include "wire/rendezvous.h"

namespace warmstore {
namespace {

absl::StatusOr<std::pair<std::string, std::string>> SplitPair(const std::string& text,
                                                              const char* form) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return InvalidArgument("{} is not {}", Quoted(text), form);
  return std::pair(text.substr(0, equals), text.substr(equals + 1));
}

v1::TensorPattern ParsePattern(const std::string& text) {
  v1::TensorPattern pattern;
  const size_t colon = text.rfind(':');
  int32_t axis = 0;
  const bool has_axis =
      colon != std::string::npos && absl::SimpleAtoi(text.substr(colon + 1), &axis);
  pattern.set_pattern(has_axis ? text.substr(0, colon) : text);
  if (has_axis) pattern.set_axis(axis);
  return pattern;
}

v1::TableLayout LayoutOf(std::optional<int64_t> leading_rows, std::optional<int64_t> oov_buckets,
                         std::optional<int64_t> rows) {
  v1::TableLayout layout;
  if (leading_rows) layout.set_leading_rows(*leading_rows);
  if (oov_buckets) layout.set_oov_buckets(*oov_buckets);
  if (rows) layout.set_rows(*rows);
  return layout;
}

absl::StatusOr<v1::Remap> ToProto(const RemapOptions& options) {
  v1::Remap remap;
  remap.set_name(options.name);
  for (const std::string& tensor : options.tensors) *remap.add_tensors() = ParsePattern(tensor);
  remap.mutable_exclude()->Assign(options.exclude.begin(), options.exclude.end());
  *remap.mutable_old_layout() =
      LayoutOf(options.leading_rows, options.oov_buckets, options.old_rows);
  *remap.mutable_new_layout() =
      LayoutOf(options.new_leading_rows, options.new_oov_buckets, options.rows);
  remap.set_pad_to_multiple(options.pad_to_multiple);
  if (options.min_kept) remap.set_min_kept(*options.min_kept);
  WS_ASSIGN_OR_RETURN(const v1::OnDuplicate on_duplicate, ParseOnDuplicate(options.on_duplicate));
  remap.set_on_duplicate(on_duplicate);
  for (const std::string& text : options.special) {
    WS_ASSIGN_OR_RETURN(const auto pair, SplitPair(text, "ROLE=TOKEN"));
    v1::SpecialToken& special = *remap.add_special();
    special.set_role(pair.first);
    special.set_token(pair.second);
  }

  const std::string name = absl::StrReplaceAll(absl::AsciiStrToUpper(options.init), {{"-", "_"}});
  if (v1::RowRule rule{}; v1::RowRule_Parse("ROW_RULE_" + name, &rule)) {
    remap.set_rule(rule);
    return remap;
  }
  absl::StatusOr<v1::Initializer> initializer = ParseInitializer(options.init, 0);
  if (!initializer.ok())
    return InvalidArgument("{}; or {}", MessageOf(initializer.status()), kRuleSyntax);
  *remap.mutable_initializer() = *std::move(initializer);
  return remap;
}

// The request that the options stand for, with its vocabularies read.
struct Job {
  absl::Status Add(const RemapOptions& options) {
    RemapArgument& remap = remaps.emplace_back();
    WS_ASSIGN_OR_RETURN(remap.options, ToProto(options));
    std::vector<VocabularyPath> paths = {options.new_vocab};
    if (!options.old_vocab.path.empty()) paths.push_back(options.old_vocab);
    for (VocabularyPath& path : paths) path.with_files = true;
    WS_ASSIGN_OR_RETURN(std::vector<Vocabulary> read, ReadVocabularies(paths));
    remap.new_vocab = &vocabularies.emplace_back(std::move(read[0]));
    if (read.size() > 1) remap.old_vocab = &vocabularies.emplace_back(std::move(read[1]));
    return absl::OkStatus();
  }

  absl::Status Prepare(const WarmStartOptions& options) {
    if (!options.report.empty() && !options.overwrite &&
        access(options.report.c_str(), F_OK) == 0) {
      return AlreadyExists("{} exists; add --overwrite to replace it", Quoted(options.report));
    }
    request.set_seed(options.seed);
    request.set_dry_run(options.dry_run);
    request.set_max_rows_in_memory(options.max_rows_in_memory);
    request.set_measure_norms(!options.report.empty());
    for (const std::string& text : options.renames) {
      WS_ASSIGN_OR_RETURN(const auto pair, SplitPair(text, "OLD=NEW"));
      v1::Rename& rename = *request.add_renames();
      rename.set_old_name(pair.first);
      rename.set_new_name(pair.second);
    }
    if (!options.remap.new_vocab.path.empty()) {
      WS_RETURN_IF_ERROR(Add(options.remap));
    } else if (options.remap != RemapOptions()) {
      return InvalidArgument("options that describe a vocabulary need --new-vocab");
    }
    if (options.plan.empty()) return absl::OkStatus();
    WS_ASSIGN_OR_RETURN(const std::vector<RemapOptions> planned, ReadPlanFile(options.plan));
    for (const RemapOptions& remap : planned)
      WS_RETURN_IF_ERROR(Annotate(Add(remap), Quoted(remap.name) + " in " + Quoted(options.plan)));
    return absl::OkStatus();
  }

  v1::WarmStartRequest request;
  std::vector<RemapArgument> remaps;
  std::deque<Vocabulary> vocabularies;
};

absl::Status Report(const v1::WarmStartResponse& report, const std::string& from,
                    const std::string& to, const WarmStartOptions& options,
                    const Invocation& invocation) {
  if (invocation.json) {
    PrintJson(ToJson(report));
  } else {
    PrintReport(report);
    fmt::print("{} {}\n", options.dry_run ? "dry run: did not write" : "wrote", Escaped(to));
  }
  if (options.report.empty()) return absl::OkStatus();
  const std::string title =
      fmt::format("Warm start{} from {} to {}", options.dry_run ? " (dry run)" : "", from, to);
  return WriteStagedFile(options.report, ToHtml(report, title), options.overwrite);
}

// Beside the output, where there must be room anyway.
absl::StatusOr<std::string> MakeScratchFolder(const std::string& out) {
  std::error_code error;
  std::filesystem::path parent = std::filesystem::absolute(out, error);
  while (!std::filesystem::is_directory(parent, error)) parent = parent.parent_path();
  std::string folder = parent / (kThrowawayPrefix + std::string("XXXXXX"));
  if (mkdtemp(folder.data()) == nullptr) return SystemError("write in", parent.native());
  return folder;
}

}  // namespace

absl::Status WarmStartCommand::Run(const Invocation& invocation) const {
  Job job;
  WS_RETURN_IF_ERROR(job.Prepare(options));
  job.request.set_source_ref(source);
  job.request.set_name(name);
  if (step) job.request.set_step(*step);
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const v1::WarmStartResponse report,
                      client.WarmStart(job.request, job.remaps));
  return Report(report, RefOf(report.source()),
                report.has_version() ? RefOf(report.version()) : name, options, invocation);
}

absl::Status ConvertCommand::Run(const Invocation& invocation) const {
  CatchStopSignals();
  if (out.empty()) return InvalidArgument("the output's path is empty");
  WS_ASSIGN_OR_RETURN(Checkpoint checkpoint, OpenCheckpoint(in));
  auto reading_assets = std::async(ReadModelAssets, in, options.remap.old_vocab);
  Job job;
  WS_RETURN_IF_ERROR(job.Prepare(options));
  WS_ASSIGN_OR_RETURN(const ModelAssets assets, reading_assets.get());

  ProgressBar bar("writing");
  WS_ASSIGN_OR_RETURN(OutputOptions writing, output.Parse(checkpoint.format, bar));
  writing.overwrite = options.overwrite;
  // A folder stays a folder, where TensorFlow's writer would take the path for a prefix.
  const bool to_folder =
      std::filesystem::is_directory(in) && writing.format == CheckpointFormat::kTensorFlow;

  WS_ASSIGN_OR_RETURN(const std::string folder, MakeScratchFolder(out));
  const absl::Cleanup remove_folder = [&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  };
  WS_ASSIGN_OR_RETURN(const Client scratch, (Invocation{.store = folder}.Connect()));
  WS_ASSIGN_OR_RETURN(v1::WarmStartResponse report,
                      Convert(scratch, std::move(checkpoint), SaveOptions::With(assets),
                              job.request, job.remaps, to_folder ? out + "/" : out, writing));
  bar.Finish();
  report.clear_source();
  report.clear_version();
  return Report(report, in, out, options, invocation);
}

}  // namespace warmstore
