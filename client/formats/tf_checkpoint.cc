#include "client/formats/tf_checkpoint.h"

#include "client/formats/lazy_file.h"
#include "client/formats/tf_data.h"
#include "client/formats/tf_index.h"
#include "client/formats/tf_paths.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<DType> DTypeFromTf(int number) {
  const absl::StatusOr<DType> dtype = DTypeFromNumber(number);
  if (dtype.ok() && IsTfDType(*dtype)) return *dtype;
  return Unimplemented("its TensorFlow dtype, number {}, is not one that warmstore stores", number);
}

// Failed checks on arguments mean damage when the arguments came from a file.
absl::Status AsDataLoss(const absl::Status& status) {
  return status.ok() ? status : DataLoss("{}", MessageOf(status));
}

absl::StatusOr<std::vector<Box>> BoxesOf(const TfEntry& entry) {
  std::vector<Box> boxes = entry.slices;
  for (Box& box : boxes) {
    for (size_t axis = 0; axis < std::min(box.rank(), entry.shape.size()); ++axis) {
      if (box.size[axis] == kTfWholeAxis) box.size[axis] = entry.shape[axis];
    }
  }
  WS_RETURN_IF_ERROR(AsDataLoss(CheckTiling(boxes, entry.shape)));
  return boxes;
}

absl::StatusOr<uint64_t> EncodedSize(const LazyFile& shard, const TfElements& elements) {
  if (elements.size > shard.size() || elements.offset > shard.size() - elements.size) {
    return DataLoss("it takes {} bytes from byte {}, but the file is cut off at {}", elements.size,
                    elements.offset, shard.size());
  }
  uint64_t size = 0;
  if (IsFixedWidth(elements.dtype)) {
    WS_ASSIGN_OR_RETURN(size, ByteSize(elements.dtype, elements.count));
    if (size == elements.size) return size;
    return DataLoss("{} elements of {} take {} bytes, but {} are stored", elements.count,
                    NameOf(elements.dtype), size, elements.size);
  }
  WS_RETURN_IF_ERROR(shard.Read([&](const InputFile& file) -> absl::Status {
    WS_ASSIGN_OR_RETURN(size, MeasureTfElements(file, elements));
    return absl::OkStatus();
  }));
  return size;
}

absl::Status InTensor(const absl::Status& status, std::string_view name, const fs::path& file) {
  if (status.ok()) return status;
  return Annotate(status, fmt::format("tensor {} in {}", Quoted(name), Quoted(file.native())));
}

// Turns the entries of an index into sources.
class TensorOpener {
 public:
  TensorOpener(const fs::path& path, const TfIndex& index) : path_(path), index_(index) {}

  absl::StatusOr<TensorSource> Open(const std::string& name, const TfEntry& entry) {
    TensorSource tensor{.name = name, .shape = entry.shape};
    const absl::StatusOr<std::vector<Part>> parts = Describe(entry, tensor);
    WS_RETURN_IF_ERROR(InTensor(parts.status(), name, path_));
    for (const Part& part : *parts) {
      WS_ASSIGN_OR_RETURN(tensor.slices.emplace_back(), OpenSlice(tensor, part));
    }
    return tensor;
  }

 private:
  struct Part {
    Box box;
    const TfEntry* entry;
  };

  // Sets the tensor's dtype, and gives the entries that hold its bytes.
  absl::StatusOr<std::vector<Part>> Describe(const TfEntry& entry, TensorSource& tensor) const {
    WS_ASSIGN_OR_RETURN(tensor.dtype, DTypeFromTf(entry.dtype));
    WS_RETURN_IF_ERROR(AsDataLoss(CheckShape(entry.shape)));
    if (entry.slices.empty()) return std::vector<Part>{{Box::Whole(entry.shape), &entry}};

    WS_ASSIGN_OR_RETURN(const std::vector<Box> boxes, BoxesOf(entry));
    std::vector<Part> parts;
    for (size_t i = 0; i < boxes.size(); ++i) {
      const auto slice = index_.slices.find(TfSliceKey(tensor.name, entry.slices[i]));
      if (slice == index_.slices.end()) {
        return DataLoss("slice {} has no entry", ToString(boxes[i]));
      }
      if (slice->second.dtype != entry.dtype || slice->second.shape != boxes[i].size) {
        return DataLoss("slice {} is stored with another dtype or shape", ToString(boxes[i]));
      }
      parts.push_back({boxes[i], &slice->second});
    }
    return parts;
  }

  absl::StatusOr<SliceSource> OpenSlice(const TensorSource& tensor, const Part& part) {
    const TfEntry& entry = *part.entry;
    const absl::StatusOr<std::shared_ptr<const LazyFile>> found = Shard(entry.shard);
    WS_RETURN_IF_ERROR(InTensor(found.status(), tensor.name, path_));
    const std::shared_ptr<const LazyFile>& shard = *found;

    const TfElements elements{tensor.dtype, NumElements(part.box.size), entry.offset, entry.size,
                              entry.masked_crc};
    const absl::StatusOr<uint64_t> size = EncodedSize(*shard, elements);
    WS_RETURN_IF_ERROR(InTensor(size.status(), tensor.name, shard->path()));
    const auto write = [shard, elements, name = tensor.name](ByteSink& sink) {
      const auto copy = [&](const InputFile& file) { return CopyTfElements(file, elements, sink); };
      return InTensor(shard->Read(copy), name, shard->path());
    };
    return SliceSource{part.box, *size, write};
  }

  // Shards that hold no tensor need not exist.
  absl::StatusOr<std::shared_ptr<const LazyFile>> Shard(uint64_t number) {
    if (number >= index_.num_shards) {
      return DataLoss("it lies in shard {}, but there are only {}", number, index_.num_shards);
    }
    std::shared_ptr<const LazyFile>& shard = shards_[number];
    if (shard == nullptr) {
      WS_ASSIGN_OR_RETURN(shard, LazyFile::Examine(TfDataPath(path_, number, index_.num_shards)));
    }
    return shard;
  }

  const fs::path& path_;
  const TfIndex& index_;
  std::map<uint64_t, std::shared_ptr<const LazyFile>> shards_;
};

}  // namespace

absl::StatusOr<Checkpoint> OpenTfCheckpoint(const fs::path& index) {
  WS_ASSIGN_OR_RETURN(const std::shared_ptr<const LazyFile> index_file, LazyFile::Examine(index));
  TfIndex entries;
  WS_RETURN_IF_ERROR(index_file->Read([&](const InputFile& file) {
    absl::StatusOr<TfIndex> read = ReadTfIndex(file);
    if (!read.ok()) return Annotate(read.status(), Quoted(index.native()));
    entries = *std::move(read);
    return absl::OkStatus();
  }));

  Checkpoint checkpoint;
  checkpoint.tensors.reserve(entries.tensors.size());
  TensorOpener opener(index, entries);
  for (const auto& [name, entry] : entries.tensors) {
    WS_ASSIGN_OR_RETURN(checkpoint.tensors.emplace_back(), opener.Open(name, entry));
  }
  return checkpoint;
}

}  // namespace warmstore
