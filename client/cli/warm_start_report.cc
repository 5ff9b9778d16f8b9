#include "client/cli/warm_start_report.h"

#include <fmt/ranges.h>

#include "client/cli/terminal.h"
#include "proto/conversions.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

template <typename Lengths>
std::string ShapeText(const Lengths& lengths) {
  return ToString(Shape(lengths.begin(), lengths.end()));
}

template <typename Tokens>
void PrintSamples(const char* heading, const Tokens& tokens) {
  constexpr size_t kMost = 8;
  std::vector<std::string> quoted;
  for (const std::string& token : tokens) {
    if (quoted.size() < kMost) quoted.push_back(Quoted(token));
  }
  if (!quoted.empty()) fmt::print("  {:<8} {}\n", heading, fmt::join(quoted, " "));
}

}  // namespace

std::vector<std::vector<std::string>> TensorTable(const v1::WarmStartResponse& report) {
  std::vector<std::vector<std::string>> table = {
      {"TENSOR", "ROLE", "AXIS", "SHAPE", "KEPT", "NEW", "DROPPED", "PADDING", "NEW ROWS"}};
  for (const v1::TensorReport& tensor : report.tensors()) {
    table.push_back({Escaped(tensor.name()), tensor.role(), std::to_string(tensor.axis()),
                     ShapeText(tensor.old_shape()) + " -> " + ShapeText(tensor.new_shape()),
                     std::to_string(tensor.num_kept()), std::to_string(tensor.num_new()),
                     std::to_string(tensor.num_dropped()), std::to_string(tensor.num_padding()),
                     tensor.initializer()});
  }
  return table;
}

void PrintReport(const v1::WarmStartResponse& report) {
  for (const v1::VocabularyReport& vocabulary : report.vocabularies()) {
    fmt::print("vocabulary {}: {} -> {} tokens, {} kept, {} new, {} dropped\n",
               Quoted(vocabulary.name()), vocabulary.old_size(), vocabulary.new_size(),
               vocabulary.num_kept(), vocabulary.new_size() - vocabulary.num_kept(),
               vocabulary.num_dropped());
    PrintSamples("kept", vocabulary.kept_tokens());
    PrintSamples("new", vocabulary.new_tokens());
    PrintSamples("dropped", vocabulary.dropped_tokens());
  }
  if (!report.tensors().empty()) PrintTable(TensorTable(report));
  for (const std::string& change : report.changed_settings()) fmt::print("{}\n", change);
  for (const std::string& note : report.notes()) fmt::print("note: {}\n", note);
}

Json ToJson(const v1::WarmStartResponse& report) {
  Json json = {{"ref", report.has_version() ? Json(RefOf(report.version())) : Json()},
               {"source", report.has_source() ? Json(RefOf(report.source())) : Json()},
               {"vocabularies", Json::array()},
               {"tensors", Json::array()},
               {"changed_settings", report.changed_settings()},
               {"notes", report.notes()}};
  for (const v1::VocabularyReport& vocabulary : report.vocabularies()) {
    json["vocabularies"].push_back({{"name", vocabulary.name()},
                                    {"old_size", vocabulary.old_size()},
                                    {"new_size", vocabulary.new_size()},
                                    {"kept", vocabulary.num_kept()},
                                    {"new", vocabulary.new_size() - vocabulary.num_kept()},
                                    {"dropped", vocabulary.num_dropped()},
                                    {"kept_tokens", vocabulary.kept_tokens()},
                                    {"new_tokens", vocabulary.new_tokens()},
                                    {"dropped_tokens", vocabulary.dropped_tokens()}});
  }
  for (const v1::TensorReport& tensor : report.tensors()) {
    json["tensors"].push_back({{"name", tensor.name()},
                               {"vocabulary", tensor.vocabulary()},
                               {"axis", tensor.axis()},
                               {"role", tensor.role()},
                               {"old_shape", tensor.old_shape()},
                               {"new_shape", tensor.new_shape()},
                               {"kept", tensor.num_kept()},
                               {"new", tensor.num_new()},
                               {"dropped", tensor.num_dropped()},
                               {"padding", tensor.num_padding()},
                               {"initializer", tensor.initializer()}});
  }
  return json;
}

}  // namespace warmstore
