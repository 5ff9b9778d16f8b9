#include "server/dataset/server_environment.h"

#include <farmhash.h>

#include "pipeline/digest.h"
#include "server/remap/token_index.h"
#include "storage/stored_vocabulary.h"
#include "storage/tensor_reader.h"

namespace warmstore {
namespace {

using pipeline::Array;
using pipeline::Digest;
using pipeline::OrFail;

// For strings, whose size is not known beforehand.
struct GrowingSink final : RunSink {
  absl::StatusOr<MutableBytes> Place(uint64_t offset, size_t size) override {
    contents.Resize(std::max(contents.size(), offset + size));
    return AsMutableBytes(contents).subspan(offset, size);
  }

  Buffer contents;
};

struct OpenedTensor {
  OpenedTensor(VersionReader opened, const std::string& name)
      : version(std::move(opened)), tensor(OrFail(TensorReader::Open(version, name))) {}

  Array ReadRows(int64_t first, int64_t count) {
    const std::lock_guard lock(mutex);
    Box box = Box::Whole(tensor.shape());
    box.start[0] = first;
    box.size[0] = count;
    if (tensor.dtype() == DType::kString) {
      GrowingSink sink;
      OrFail(tensor.Read(box, sink));
      return Array::Decode(tensor.dtype(), box.size, AsBytes(sink.contents), nullptr);
    }
    Array rows(tensor.dtype(), box.size);
    MemorySink sink({rows.at(0), rows.bytes().size()});
    OrFail(tensor.Read(box, sink));
    return rows;
  }

  std::mutex mutex;
  VersionReader version;
  TensorReader tensor;
};

struct IndexedVocabulary {
  explicit IndexedVocabulary(Vocabulary read) : tokens(std::move(read)) {}

  void Find(const Array& given, std::span<int64_t> ids) const {
    Vocabulary wanted;
    if (given.is_text()) {
      for (const std::string_view token : given.strings()) wanted.text.Append(token);
    } else {
      wanted.id_bytes.Append(given.bytes());
    }
    index.Find(wanted, 0, ids);
  }

  Vocabulary tokens;
  TokenIndex index{tokens, tokens.size(), TokenIndex::Keep::kFirst};
};

}  // namespace

std::vector<std::string> ServerEnvironment::Glob(std::string_view pattern) {
  return OrFail(root_.Glob(pattern));
}

pipeline::DataFile ServerEnvironment::OpenFile(const std::string& path) {
  return OrFail(root_.Open(path));
}

std::shared_ptr<const pipeline::Offsets> ServerEnvironment::FindOffsets(
    uint64_t key, absl::FunctionRef<pipeline::Offsets()> scan) {
  std::unique_lock lock(mutex_);
  if (const auto found = offsets_.find(key); found != offsets_.end()) return found->second;
  lock.unlock();
  auto offsets = std::make_shared<const pipeline::Offsets>(scan());
  lock.lock();
  if (!offsets_.try_emplace(key, offsets).second) return offsets;
  oldest_first_.push_back(key);
  for (offsets_bytes_ += AsBytes(*offsets).size(); offsets_bytes_ > max_offsets_bytes_;
       oldest_first_.pop_front()) {
    offsets_bytes_ -= AsBytes(*offsets_.extract(oldest_first_.front()).mapped()).size();
  }
  return offsets;
}

pipeline::StoredTensor ServerEnvironment::OpenTensor(const std::string& ref,
                                                     const std::string& name) {
  const auto opened = std::make_shared<OpenedTensor>(OrFail(store_.Read(ref)), name);
  return {opened->tensor.dtype(), opened->tensor.shape(),
          Digest(0, AsBytes(opened->version.info().id())),
          [opened](int64_t first, int64_t count) { return opened->ReadRows(first, count); }};
}

pipeline::StoredLookup ServerEnvironment::OpenVocabulary(const std::string& ref,
                                                         const std::string& name) {
  VersionReader version = OrFail(store_.Read(ref));
  const v1::TensorInfo info = OrFail(FindVocabulary(version, name));
  const auto indexed =
      std::make_shared<const IndexedVocabulary>(OrFail(ReadVocabulary(version, info)));
  const Vocabulary& tokens = indexed->tokens;
  const v1::VocabularyLayout& layout = info.layout();
  // By its contents, as a ref without a step names a new version after each save.
  uint64_t stamp = Digest(layout.leading_rows(), layout.oov_buckets());
  for (const Bytes part : {AsBytes(tokens.text.ends()), tokens.text.bytes(), AsBytes(tokens.ids())})
    stamp = Digest(stamp, part);
  return {DTypeOf(info),
          static_cast<int64_t>(tokens.size()),
          layout.leading_rows(),
          layout.oov_buckets(),
          stamp,
          [indexed](const Array& given, std::span<int64_t> ids) { indexed->Find(given, ids); }};
}

uint64_t ServerEnvironment::Fingerprint(std::string_view token) const {
  return util::Fingerprint64(token.data(), token.size());
}

}  // namespace warmstore
