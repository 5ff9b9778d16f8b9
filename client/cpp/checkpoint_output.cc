#include "client/cpp/checkpoint_output.h"

#include <re2/re2.h>

#include <cmath>

#include "client/formats/safetensors_writer.h"
#include "client/formats/tf_writer.h"
#include "tensor/buffer.h"
#include "tensor/number_codec.h"

namespace warmstore {
namespace {

bool IsWideFloat(DType dtype) {
  return TraitsOf(dtype).kind == NumberKind::kFloat && TraitsOf(dtype).bits >= 16;
}

class CastingSink final : public ByteSink {
 public:
  CastingSink(DType from, DType to, ByteSink& sink) : from_(from), to_(to), sink_(sink) {}

  absl::StatusOr<MutableBytes> Extend(size_t size) override {
    WS_RETURN_IF_ERROR(Flush());
    pending_.Resize(pending_.size() + size);
    return AsMutableBytes(pending_).last(size);
  }

  // Passes on all whole elements.
  absl::Status Flush() {
    const size_t width = TraitsOf(from_).bits / 8;
    values_.resize(pending_.size() / width);
    DecodeNumbers(AsBytes(pending_), from_, values_);
    encoded_.Resize(values_.size() * TraitsOf(to_).bits / 8);
    EncodeNumbers(values_, to_, AsMutableBytes(encoded_));
    WS_RETURN_IF_ERROR(CheckRange());
    const size_t left = pending_.size() % width;
    if (left > 0) std::memmove(pending_.data(), pending_.data() + values_.size() * width, left);
    pending_.Resize(left);
    return sink_.Append(AsBytes(encoded_));
  }

 private:
  absl::Status CheckRange() const {
    constexpr double kAlwaysFits = 65504;
    const size_t width = TraitsOf(to_).bits / 8;
    for (size_t i = 0; i < values_.size(); ++i) {
      if (std::abs(values_[i]) <= kAlwaysFits || !std::isfinite(values_[i])) continue;
      double cast = 0;
      DecodeNumbers(AsBytes(encoded_).subspan(i * width), to_, {&cast, 1});
      if (std::isinf(cast)) return InvalidArgument("{} cannot hold {}", NameOf(to_), values_[i]);
    }
    return absl::OkStatus();
  }

  DType from_;
  DType to_;
  ByteSink& sink_;
  Buffer pending_;
  std::vector<double> values_;
  Buffer encoded_;
};

void Cast(TensorSource& tensor, DType dtype) {
  if (!IsWideFloat(tensor.dtype) || tensor.dtype == dtype) return;
  for (SliceSource& slice : tensor.slices) {
    slice.byte_size = NumElements(slice.box.size) * TraitsOf(dtype).bits / 8;
    slice.write = [write = std::move(slice.write), name = tensor.name, from = tensor.dtype,
                   dtype](ByteSink& sink) {
      CastingSink casting(from, dtype, sink);
      const absl::Status status = write(casting);
      return Annotate(status.ok() ? casting.Flush() : status, Quoted(name));
    };
  }
  tensor.dtype = dtype;
}

absl::Status Select(std::string prefix, Checkpoint& checkpoint) {
  // "model" means "model/w", and not "model_ema/w" too.
  for (const char separator : {'/', '.'}) {
    const auto continues = [&](const TensorSource& tensor) {
      return tensor.name.starts_with(prefix + separator);
    };
    if (!prefix.empty() && std::ranges::any_of(checkpoint.tensors, continues)) prefix += separator;
  }
  std::erase_if(checkpoint.tensors, [&](const auto& t) { return !t.name.starts_with(prefix); });
  if (checkpoint.tensors.empty() && !prefix.empty()) {
    return NotFound("no tensor's name starts with {}", Quoted(prefix));
  }
  // Transformers ties a head again as it loads, and expects it to be stored once.
  const auto config = checkpoint.files.find("config.json");
  if (config != checkpoint.files.end() &&
      !RE2::PartialMatch(config->second, R"("tie_word_embeddings"\s*:\s*false)")) {
    std::erase_if(checkpoint.tensors, [&](const TensorSource& tensor) {
      const auto tie = checkpoint.ties.find(tensor.name);
      return tie != checkpoint.ties.end() && tie->second.starts_with(prefix) &&
             RE2::PartialMatch(tensor.name, R"((lm_head|decoder)\.weight$)");
    });
  }
  for (TensorSource& tensor : checkpoint.tensors) tensor.name.erase(0, prefix.size());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OutputSummary> WriteCheckpoint(Checkpoint checkpoint,
                                              const std::filesystem::path& path,
                                              const OutputOptions& options) {
  const bool is_one_file =
      options.format == CheckpointFormat::kSafetensors && path.extension() == ".safetensors";
  if (is_one_file) checkpoint.files.clear();
  WS_RETURN_IF_ERROR(Select(options.select, checkpoint));
  if (options.dtype) {
    if (!IsWideFloat(*options.dtype))
      return InvalidArgument("cannot cast to {}", NameOf(*options.dtype));
    for (TensorSource& tensor : checkpoint.tensors) Cast(tensor, *options.dtype);
    if (checkpoint.files.contains("config.json")) {
      RE2::GlobalReplace(&checkpoint.files["config.json"], R"re(("(torch_)?dtype"\s*:\s*)"\w+")re",
                         fmt::format(R"(\1"{}")", NameOf(*options.dtype)));
    }
  }

  Meter meter(options.progress);
  OutputSummary summary{checkpoint.tensors.size()};
  for (TensorSource& tensor : checkpoint.tensors) {
    meter.Expect(tensor);
    for (SliceSource& slice : tensor.slices) {
      summary.byte_size += slice.byte_size;
      slice.write = [&meter, &tensor, plain = slice](ByteSink& sink) {
        return meter.Write(tensor.name, plain, sink);
      };
    }
  }
  const ExportOptions files{options.overwrite, options.max_shard_bytes,
                            std::move(checkpoint.metadata), std::move(checkpoint.files)};
  auto* write = is_one_file ? WriteSafetensorsFile : WriteSafetensorsFolder;
  if (options.format == CheckpointFormat::kTensorFlow) write = WriteTfCheckpoint;
  WS_RETURN_IF_ERROR(write(path, checkpoint.tensors, files));
  return summary;
}

}  // namespace warmstore
