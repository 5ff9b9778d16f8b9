// import, export, copy and diff.

#include "client/cli/commands.h"
#include "client/cli/json_output.h"
#include "client/cli/terminal.h"
#include "client/cpp/client.h"
#include "wire/token.h"

namespace warmstore {
namespace {

constexpr std::pair<const char*, DType> kShortNames[] = {
    {"bf16", DType::kBfloat16}, {"f16", DType::kFloat16},  {"fp16", DType::kFloat16},
    {"f32", DType::kFloat32},   {"fp32", DType::kFloat32}, {"f64", DType::kFloat64}};

std::string TypeOf(const v1::TensorInfo& info) {
  return fmt::format("{} {}", NameOf(DTypeOf(info)), ToString(ShapeOf(info)));
}

const std::string& NameIn(const v1::Difference& found) {
  return (found.has_old_info() ? found.old_info() : found.new_info()).name();
}

std::string Describe(const v1::Difference& found) {
  if (!found.has_new_info()) return "removed: " + TypeOf(found.old_info());
  if (!found.has_old_info()) return "added: " + TypeOf(found.new_info());
  std::string text;
  if (TypeOf(found.old_info()) != TypeOf(found.new_info())) {
    text = TypeOf(found.old_info()) + " -> " + TypeOf(found.new_info());
  }
  if (found.has_num_changed()) {
    text += fmt::format("{}{} of {} elements differ", text.empty() ? "" : "; ", found.num_changed(),
                        NumElements(ShapeOf(found.old_info())));
  }
  if (found.has_max_difference()) {
    text += fmt::format(", by at most {:.4g}, rms {:.4g}", found.max_difference(),
                        found.rms_difference());
  }
  return text;
}

Json ToJson(const v1::Difference& found) {
  Json json = {{"name", NameIn(found)},
               {"old", found.has_old_info() ? warmstore::ToJson(found.old_info()) : Json()},
               {"new", found.has_new_info() ? warmstore::ToJson(found.new_info()) : Json()}};
  if (found.has_num_changed()) json["num_changed"] = found.num_changed();
  if (found.has_max_difference()) {
    json["max_difference"] = found.max_difference();
    json["rms_difference"] = found.rms_difference();
  }
  return json;
}

}  // namespace

absl::StatusOr<OutputOptions> OutputFlags::Parse(CheckpointFormat usual, ProgressBar& bar) const {
  OutputOptions options{.format = usual, .select = select, .progress = bar.AsProgress()};
  if (!format.empty()) {
    options.format =
        format == "tf" ? CheckpointFormat::kTensorFlow : CheckpointFormat::kSafetensors;
  }
  if (max_shard_size) options.max_shard_bytes = *max_shard_size;
  for (const auto& [name, type] : kShortNames) {
    if (dtype == name || dtype == NameOf(type)) options.dtype = type;
  }
  if (dtype.empty() || options.dtype) return options;
  return InvalidArgument("the dtype {} is not one of bf16, f16, f32 and f64", Quoted(dtype));
}

absl::Status ImportCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect(/*may_create_store=*/true));
  ProgressBar bar("importing");
  WS_ASSIGN_OR_RETURN(const v1::VersionInfo version,
                      client.Import(path, name, {step, vocab, bar.AsProgress()}));
  bar.Finish();
  if (invocation.json) {
    PrintJson(ToJson(version));
  } else {
    fmt::print("imported {}\n", Summary(version));
  }
  return absl::OkStatus();
}

absl::Status ExportCommand::Run(const Invocation& invocation) const {
  CatchStopSignals();
  ProgressBar bar("exporting");
  WS_ASSIGN_OR_RETURN(OutputOptions options, output.Parse(CheckpointFormat::kSafetensors, bar));
  options.overwrite = overwrite;
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const OutputSummary written, client.Export(ref, path, options, assets_from));
  bar.Finish();
  if (invocation.json) {
    PrintJson(
        {{"path", path}, {"num_tensors", written.num_tensors}, {"byte_size", written.byte_size}});
  } else {
    fmt::print("exported {} tensors, {}, to {}\n", written.num_tensors,
               FormatBytes(written.byte_size), Escaped(path));
  }
  return absl::OkStatus();
}

absl::Status CopyCommand::Run(const Invocation& invocation) const {
  if (ref.empty() && (!all || !name.empty()))
    return InvalidArgument("give a REF, or --all without --name");
  if (to_server.empty() == to_store.empty())
    return InvalidArgument("give one of --to-server and --to-store");
  WS_ASSIGN_OR_RETURN(const Client source, invocation.Connect());
  std::vector<v1::VersionInfo> versions;
  if (all) {
    WS_ASSIGN_OR_RETURN(versions, source.List(ref));
  }
  if (!ref.empty() && versions.empty()) {
    WS_ASSIGN_OR_RETURN(versions.emplace_back(), source.Resolve(ref));
  }
  const Invocation other{to_server, to_store, invocation.timeout, invocation.json,
                         EnvironmentVariable("WARMSTORE_TO_TOKEN")};
  WS_ASSIGN_OR_RETURN(const Client destination, other.Connect(/*may_create_store=*/true));

  Json copied = Json::array();
  for (const v1::VersionInfo& version : versions) {
    if (ref.empty() && version.name().find('~') != std::string::npos) {
      fmt::print(stderr, "left {}, which is set aside; copy it with --name\n", RefOf(version));
      continue;
    }
    ProgressBar bar("copying " + RefOf(version));
    WS_ASSIGN_OR_RETURN(const v1::VersionInfo copy,
                        Annotate(source.Copy(RefOf(version), destination, name, bar.AsProgress()),
                                 "cannot copy " + RefOf(version)));
    bar.Finish();
    copied.push_back(ToJson(copy));
    if (!invocation.json) fmt::print("copied {}\n", Summary(copy));
  }
  if (invocation.json) PrintJson(copied);
  return absl::OkStatus();
}

absl::Status DiffCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const v1::DiffResponse response, client.Diff(old_ref, new_ref));
  Json json = {{"num_equal", response.num_equal()}, {"differences", Json::array()}};
  std::vector<std::vector<std::string>> table;
  for (const v1::Difference& found : response.differences()) {
    json["differences"].push_back(ToJson(found));
    table.push_back({Escaped(NameIn(found)), Describe(found)});
  }
  if (invocation.json) {
    PrintJson(json);
  } else {
    PrintTable(table);
    fmt::print("{} tensors differ, and {} are the same\n", table.size(), response.num_equal());
  }
  return absl::OkStatus();
}

}  // namespace warmstore
