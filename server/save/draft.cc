#include "server/save/draft.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "storage/manifest_builder.h"
#include "storage/stored_vocabulary.h"

namespace warmstore {
namespace {

// A declaration, once it is parsed, is in the manifest and the catalog's batch too.
constexpr size_t kBytesForEachDescribed = 24;

v1::TensorDeclaration LongEnough(v1::TensorDeclaration declaration) {
  declaration.mutable_info()->set_shape(0, RowsReached(declaration.slices()));
  return declaration;
}

}  // namespace

// Not a CRC, under which all blobs of one size that end in their own CRC are equal.
class Draft::Hasher {
 public:
  // Slices come one after another.
  void Add(Bytes part, uint64_t& checksum) {
    if (std::exchange(current_, &checksum) != &checksum) XXH3_64bits_reset(&state_);
    XXH3_64bits_update(&state_, part.data(), part.size());
    checksum = XXH3_64bits_digest(&state_);
  }

 private:
  XXH3_state_t state_{};
  const uint64_t* current_ = nullptr;
};

absl::Status Draft::Take(const v1::SaveRequest& request, std::span<const Bytes> payload) {
  if (!request.abort().empty()) return {absl::StatusCode::kAborted, Escaped(request.abort())};
  if (has_commit_) return InvalidArgument("a message follows the one with `commit`");
  if (!std::exchange(has_begun_, true)) {
    metadata = request.metadata();
    is_copy_ = request.is_copy();
    if (is_copy_ && (is_first_ || !request.base().empty()))
      return InvalidArgument("a copy has no base, and one writer");
    WS_RETURN_IF_ERROR(ManifestBuilder().SetMetadata(metadata));
  } else if (!request.name().empty() || request.has_step() || !request.version_id().empty() ||
             !request.metadata().empty() || !request.base().empty() || request.has_writer()) {
    return InvalidArgument(
        "name, step, version_id, metadata, base and writer belong in the first message");
  }
  has_commit_ = request.commit();

  if (!request.tensors().empty()) {
    described_bytes_ += request.ByteSizeLong();
    WS_RETURN_IF_ERROR(CheckManifestSize(described_bytes_));
    description_.Set(described_bytes_ * kBytesForEachDescribed);
  }
  for (const v1::TensorDeclaration& declaration : request.tensors())
    WS_RETURN_IF_ERROR(Declare(declaration));
  if (request.has_vocabulary()) vocabularies.emplace_back().declaration = request.vocabulary();
  if (request.has_tokens()) {
    if (vocabularies.empty()) return InvalidArgument("`tokens` come before any `vocabulary`");
    vocabularies.back().input.Add(request.tokens());
  }
  for (const Bytes piece : payload) WS_RETURN_IF_ERROR(upload->Append(piece));
  return absl::OkStatus();
}

absl::Status Draft::Declare(const v1::TensorDeclaration& declaration) {
  const v1::TensorInfo& info = declaration.info();
  if (declaration.updates_rows()) return DeclareRowUpdate(declaration);
  if (info.kind() == v1::KIND_STRUCTURE) return DeclareStructure(declaration);
  if (!is_copy_ && info.kind() != v1::KIND_ARRAY && info.kind() != v1::KIND_FILE &&
      info.kind() != v1::KIND_ITERATOR) {
    return InvalidArgument(
        "{}: only arrays, files, iterators and the structure are declared as tensors",
        Quoted(info.name()));
  }
  const auto route = [&](const Box& box) -> Route {
    if (!is_first_) return {};
    auto& entry = checksums.emplace_back(SliceKey{info.kind(), info.name(), box}, 0);
    if (!hasher_) hasher_ = std::make_shared<Hasher>();
    return {is_first_(entry.first), [hasher = hasher_.get(), checksum = &entry.second](Bytes part) {
              hasher->Add(part, *checksum);
            }};
  };
  const bool is_open = HasOpenLength(info) && !declaration.slices().empty();
  WS_ASSIGN_OR_RETURN(stored::Tensor tensor, is_open
                                                 ? upload->Declare(LongEnough(declaration), route)
                                                 : upload->Declare(declaration, route));
  if (is_open) tensor.mutable_info()->set_shape(0, kOpenLength);
  tensors.push_back(std::move(tensor));
  return absl::OkStatus();
}

absl::Status Draft::DeclareRowUpdate(const v1::TensorDeclaration& declaration) {
  const v1::TensorInfo& info = declaration.info();
  WS_ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(info.dtype()));
  if (info.kind() != v1::KIND_ARRAY || info.shape().empty() || !IsFixedWidth(dtype) ||
      IsPacked(dtype) || !declaration.slices().empty() || !info.alias_of().empty()) {
    return InvalidArgument("{}: a row update is whole rows of numbers", Quoted(info.name()));
  }
  RowUpdate& update = row_updates.emplace_back(RowUpdate{info});
  v1::TensorDeclaration ids_declaration;
  *ids_declaration.mutable_info() = MakeTensorInfo(info.name(), DType::kInt64, {info.shape(0)});
  const auto keep_ids = [&](const Box&) {
    return Route{.observe = [ids = &update.ids](Bytes part) { ids->Append(part); }};
  };
  WS_ASSIGN_OR_RETURN(const stored::Tensor ids, upload->Declare(ids_declaration, keep_ids));
  WS_ASSIGN_OR_RETURN(const stored::Tensor rows, upload->Declare(declaration));
  if (!rows.slices().empty()) {
    *update.patch.mutable_row_ids() = ids.slices(0).segment();
    *update.patch.mutable_rows() = rows.slices(0).segment();
  }
  return absl::OkStatus();
}

// It is kept in memory, to be merged with those of other ranks and of a base.
absl::Status Draft::DeclareStructure(const v1::TensorDeclaration& declaration) {
  // Nothing checks that its slices tile it, so more of them could pass the limit on its size.
  if (declaration.slices_size() > 1) return InvalidArgument("the structure must be sent whole");
  std::string* encoding = &encoded_structures_.emplace_back();
  const auto keep = [&](const Box&) {
    return Route{false, [encoding](Bytes part) { *encoding += AsText(part); }};
  };
  WS_RETURN_IF_ERROR(upload->Declare(declaration, keep).status());
  described_bytes_ += declaration.info().shape(0);
  return CheckManifestSize(described_bytes_);
}

absl::Status Draft::Close() {
  if (!has_commit_)
    return InvalidArgument("the stream ended without `commit`, so nothing was saved");
  WS_RETURN_IF_ERROR(upload->CheckNothingAwaited());
  if (is_copy_) WS_RETURN_IF_ERROR(CheckVocabularyParts(tensors));
  for (NewVocabulary& vocabulary : vocabularies) {
    WS_ASSIGN_OR_RETURN(vocabulary.tokens,
                        Annotate(vocabulary.input.Finish(store_),
                                 "vocabulary " + Quoted(vocabulary.declaration.name())));
  }
  for (NewVocabulary& vocabulary : vocabularies) {
    const auto& stored = vocabulary.input.stored_as();
    if (stored && vocabulary.declaration.layout().ByteSizeLong() == 0) {
      *vocabulary.declaration.mutable_layout() = stored->layout();
    }
  }
  for (const std::string& encoding : std::exchange(encoded_structures_, {})) {
    if (!structures.emplace_back().ParseFromString(encoding)) {
      return InvalidArgument("the structure is not a valid Value");
    }
  }
  for (const RowUpdate& update : row_updates) {
    const std::span<const int64_t> ids = update.ids.As<int64_t>();
    if (const auto bad = std::ranges::adjacent_find(ids, std::greater_equal()); bad != ids.end()) {
      return InvalidArgument("{}: updated rows must differ and ascend, but {} follows {}",
                             Quoted(update.rows.name()), bad[1], bad[0]);
    }
  }
  return absl::OkStatus();
}

}  // namespace warmstore
