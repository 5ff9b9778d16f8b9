#include <set>

#include "client/cli/commands.h"
#include "client/cli/json_output.h"
#include "client/cli/terminal.h"
#include "client/cpp/client.h"
#include "proto/conversions.h"

namespace warmstore {
namespace {

using Table = std::vector<std::vector<std::string>>;

Json MetadataOf(const v1::ShowResponse& shown) {
  Json metadata = Json::object();
  for (const auto& [key, value] :
       std::map<std::string, v1::Value>(shown.metadata().begin(), shown.metadata().end())) {
    metadata[key] = ToJson(value);
  }
  return metadata;
}

std::set<std::string> IteratorsOf(const v1::ShowResponse& shown) {
  std::set<std::string> names;
  for (const v1::TensorInfo& part : shown.tensors()) {
    if (part.kind() == v1::KIND_ITERATOR)
      names.insert(part.name().substr(0, part.name().find('/')));
  }
  return names;
}

void PrintAsJson(const v1::ShowResponse& shown) {
  Json json = ToJson(shown.version());
  json["metadata"] = MetadataOf(shown);
  json["iterators"] = IteratorsOf(shown);
  for (const auto& [kind, key] :
       {std::pair(v1::KIND_ARRAY, "tensors"), std::pair(v1::KIND_VOCABULARY, "vocabularies"),
        std::pair(v1::KIND_FILE, "files")}) {
    Json& list = json[key] = Json::array();
    for (const v1::TensorInfo& tensor : shown.tensors()) {
      if (tensor.kind() == kind) list.push_back(ToJson(tensor));
    }
  }
  PrintJson(json);
}

void PrintAsText(const v1::ShowResponse& shown) {
  fmt::print("{}, committed {}\n", Summary(shown.version()), CommitTimeOf(shown.version()));
  if (!shown.metadata().empty()) fmt::print("metadata: {}\n", ToText(MetadataOf(shown)));
  for (const std::string& name : IteratorsOf(shown)) fmt::print("iterator {}\n", Quoted(name));
  Table table = {{"TENSOR", "DTYPE", "SHAPE", "SIZE", "STORED"}};
  for (const v1::TensorInfo& tensor : shown.tensors()) {
    if (tensor.kind() == v1::KIND_VOCABULARY) {
      fmt::print("vocabulary {}: {} tokens\n", Quoted(tensor.name()), tensor.shape(0));
    } else if (tensor.kind() == v1::KIND_FILE) {
      fmt::print("file {}: {}\n", Quoted(tensor.name()), FormatBytes(tensor.byte_size()));
    } else if (tensor.kind() == v1::KIND_ARRAY) {
      std::string stored =
          tensor.num_slices() > 1 ? fmt::format("in {} slices", tensor.num_slices()) : "whole";
      if (!tensor.alias_of().empty()) stored = "as " + Escaped(tensor.alias_of());
      table.push_back({Escaped(tensor.name()), std::string(NameOf(DTypeOf(tensor))),
                       ToString(ShapeOf(tensor)), FormatBytes(tensor.byte_size()), stored});
    }
  }
  PrintTable(table);
}

}  // namespace

absl::Status ListCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const auto versions, client.List(name));
  if (invocation.json) {
    Json list = Json::array();
    for (const v1::VersionInfo& version : versions) list.push_back(ToJson(version));
    PrintJson(list);
    return absl::OkStatus();
  }
  Table table = {{"REF", "TENSORS", "SIZE", "COMMITTED"}};
  for (const v1::VersionInfo& version : versions) {
    if (version.damage().empty()) {
      table.push_back({RefOf(version), std::to_string(version.num_tensors()),
                       FormatBytes(version.byte_size()), CommitTimeOf(version)});
    } else {
      table.push_back({RefOf(version), "damaged"});
    }
  }
  PrintTable(table);
  return absl::OkStatus();
}

absl::Status ShowCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const v1::ShowResponse shown, client.Show(ref));
  (invocation.json ? PrintAsJson : PrintAsText)(shown);
  return absl::OkStatus();
}

absl::Status VerifyCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const v1::VerifyResponse findings, client.Verify(ref));
  Json json = {{"num_versions", findings.num_versions()},
               {"num_bytes", findings.num_bytes()},
               {"damage", Json::array()}};
  for (const v1::Damage& damage : findings.damage()) {
    json["damage"].push_back(
        {{"ref", damage.ref()}, {"tensor", damage.tensor()}, {"message", damage.message()}});
    if (invocation.json) continue;
    fmt::print("{}: {}: {}\n", damage.ref(),
               damage.is_of_manifest() ? "manifest" : Quoted(damage.tensor()), damage.message());
  }
  if (invocation.json) {
    PrintJson(json);
  } else {
    fmt::print("checked {} versions; {} is sound\n", findings.num_versions(),
               FormatBytes(findings.num_bytes()));
  }
  if (findings.damage().empty()) return absl::OkStatus();
  return DataLoss("found damage in {} places", findings.damage_size());
}

absl::Status RemoveCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  std::vector<std::string> refs;
  if (all) {
    WS_ASSIGN_OR_RETURN(const auto versions, client.List(ref));
    if (versions.empty()) return NotFound("there is no bundle named {}", Quoted(ref));
    for (const v1::VersionInfo& version : versions) refs.push_back(RefOf(version));
  } else {
    refs.push_back(ref);
  }
  for (const std::string& doomed : refs) {
    WS_RETURN_IF_ERROR(client.Delete(doomed));
    if (!invocation.json) fmt::print("deleted {}\n", doomed);
  }
  if (invocation.json) PrintJson({{"deleted", refs}});
  return absl::OkStatus();
}

}  // namespace warmstore
