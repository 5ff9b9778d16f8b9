// A stored version, seen as a checkpoint whose tensors are fetched on demand.

#include <re2/re2.h>

#include "client/cpp/client.h"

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

// Fetches a large tensor a window at a time, and small ones many to a call.
class Client::Fetcher {
 public:
  Fetcher(Client client, v1::ShowResponse shown)
      : client_(std::move(client)), shown_(std::move(shown)) {}

  const v1::ShowResponse& shown() const { return shown_; }

  absl::Status Write(int index, ByteSink& sink) {
    const v1::TensorInfo& info = shown_.tensors(index);
    if (info.byte_size() > kWindowBytes && IsFixedWidth(DTypeOf(info)))
      return WriteWindows(info, sink);
    if (!fetched_.contains(index)) WS_RETURN_IF_ERROR(FetchFrom(index));
    return sink.Append(AsBytes(fetched_.extract(index).mapped()));
  }

 private:
  // Three times a power of two, so that windows hold whole elements of 6 bits too.
  static constexpr uint64_t kWindowBytes = uint64_t{6} << 20;
  static constexpr uint64_t kBytesPerSelection = 256;

  static int BitsOf(const v1::TensorInfo& info) { return TraitsOf(DTypeOf(info)).bits; }

  static v1::Selection Select(const v1::TensorInfo& info) {
    v1::Selection selection;
    selection.set_name(info.name());
    selection.set_kind(info.kind());
    return selection;
  }

  // Writers take tensors of one width in their saved order, so those come next.
  absl::Status FetchFrom(int first) {
    std::vector<v1::Selection> selections;
    Reply reply;
    uint64_t total = 0;
    for (int index = first; index < shown_.tensors_size(); ++index) {
      const v1::TensorInfo& info = shown_.tensors(index);
      if (BitsOf(info) != BitsOf(shown_.tensors(first))) continue;
      total += info.byte_size() + kBytesPerSelection;
      if (index > first && total > kWindowBytes) break;
      selections.push_back(Select(info));
      reply.AddTarget(AsMutableBytes(fetched_[index] = Buffer(info.byte_size())));
    }
    // Any that were fetched before and not taken are of tensors that are left out.
    std::erase_if(fetched_, [&](const auto& entry) {
      return entry.first < first &&
             BitsOf(shown_.tensors(entry.first)) == BitsOf(shown_.tensors(first));
    });
    absl::Status status =
        client_.ReadSelections(shown_.version(), std::move(selections), std::move(reply));
    if (!status.ok()) fetched_.clear();
    return status;
  }

  absl::Status WriteWindows(const v1::TensorInfo& info, ByteSink& sink) {
    const Shape shape = ShapeOf(info);
    const int64_t window_elements = static_cast<int64_t>(kWindowBytes) * 8 / BitsOf(info);
    for (int64_t position = 0; position < NumElements(shape);) {
      const Box box = BoxFrom(shape, position, window_elements);
      position += NumElements(box.size);
      window_.Resize(NumElements(box.size) * BitsOf(info) / 8);
      v1::Selection selection = Select(info);
      *selection.mutable_box() = ToProto(box);
      Reply reply;
      reply.AddTarget(AsMutableBytes(window_));
      WS_RETURN_IF_ERROR(client_.ReadSelections(shown_.version(), {selection}, std::move(reply)));
      WS_RETURN_IF_ERROR(sink.Append(AsBytes(window_)));
    }
    return absl::OkStatus();
  }

  Client client_;
  v1::ShowResponse shown_;
  std::map<int, Buffer> fetched_;
  Buffer window_;
};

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
