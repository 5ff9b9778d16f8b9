// A stored version, seen as a checkpoint whose tensors are fetched on demand.

#include <re2/re2.h>

#include "client/cpp/fetcher.h"
#include "proto/conversions.h"

namespace warmstore {
namespace {

absl::Status CheckConfigFits(const std::map<std::string, std::string>& files,
                             const Checkpoint& checkpoint) {
  const auto config = files.find("config.json");
  int64_t size = 0;
  if (config == files.end() ||
      !RE2::PartialMatch(config->second, R"("vocab_size"\s*:\s*(\d+))", &size)) {
    return absl::OkStatus();
  }
  for (const TensorSource& tensor : checkpoint.tensors) {
    if (std::ranges::count(tensor.shape, size) > 0) return absl::OkStatus();
  }
  return FailedPrecondition(
      "its config has a vocab_size of {}, and no tensor to export has as many rows", size);
}

}  // namespace

absl::StatusOr<Checkpoint> Client::AsCheckpoint(const std::string& ref) const {
  WS_ASSIGN_OR_RETURN(v1::ShowResponse shown, Show(ref));
  const auto fetcher = std::make_shared<Fetcher>(*this, std::move(shown));
  Checkpoint checkpoint;
  for (const auto& [key, value] : fetcher->shown().metadata()) {
    if (value.has_text()) checkpoint.metadata[key] = value.text();
  }
  for (int index = 0; index < fetcher->shown().tensors_size(); ++index) {
    const v1::TensorInfo& info = fetcher->shown().tensors(index);
    WS_RETURN_IF_ERROR(DTypeFromNumber(info.dtype()).status());
    if (info.kind() == v1::KIND_FILE) {
      WS_ASSIGN_OR_RETURN(const Tensor file,
                          Read(RefOf(fetcher->shown().version()), info.name(), {}, info.kind()));
      checkpoint.files[info.name()] = AsText(AsBytes(file.data));
    }
    if (info.kind() != v1::KIND_ARRAY) continue;
    if (!info.alias_of().empty()) checkpoint.ties[info.name()] = info.alias_of();
    const ByteSource write = [fetcher, index](ByteSink& sink) {
      return fetcher->Write(index, sink);
    };
    checkpoint.tensors.push_back({info.name(),
                                  DTypeOf(info),
                                  ShapeOf(info),
                                  {{Box::Whole(ShapeOf(info)), info.byte_size(), write}}});
  }
  return checkpoint;
}

absl::StatusOr<OutputSummary> Client::Export(const std::string& ref,
                                             const std::filesystem::path& path,
                                             const OutputOptions& options,
                                             const std::string& assets_from) const {
  WS_ASSIGN_OR_RETURN(Checkpoint checkpoint, AsCheckpoint(ref));
  if (!assets_from.empty()) {
    WS_ASSIGN_OR_RETURN(Checkpoint donor, AsCheckpoint(assets_from));
    if (donor.files.empty()) return NotFound("{} has no config or tokenizer files", assets_from);
    WS_RETURN_IF_ERROR(Annotate(CheckConfigFits(donor.files, checkpoint), assets_from));
    checkpoint.files = std::move(donor.files);
  }
  return WriteCheckpoint(std::move(checkpoint), path, options);
}

}  // namespace warmstore
