#include "server/save/assembly.h"

#include <algorithm>

#include "server/save/inheritance.h"
#include "server/save/structure.h"
#include "storage/stored_vocabulary.h"

namespace warmstore {
namespace {

std::string Describe(const v1::TensorInfo& info) {
  const std::string type = fmt::format("{} {}", NameOf(DTypeOf(info)), ToString(ShapeOf(info)));
  return info.alias_of().empty() ? type : type + " tied to " + Quoted(info.alias_of());
}

absl::Status JoinSlices(std::span<Draft* const> drafts, std::vector<stored::Tensor>& joined) {
  struct Place {
    size_t position;
    size_t rank;
  };
  absl::flat_hash_map<std::pair<int, std::string>, Place> places;
  for (size_t rank = 0; rank < drafts.size(); ++rank) {
    for (stored::Tensor& part : drafts[rank]->tensors) {
      const v1::TensorInfo& info = part.info();
      const auto [place, is_new] =
          places.try_emplace({info.kind(), info.name()}, Place{joined.size(), rank});
      if (is_new) {
        joined.push_back(std::move(part));
        continue;
      }
      stored::Tensor& whole = joined[place->second.position];
      if (whole.info().dtype() != info.dtype() || ShapeOf(whole.info()) != ShapeOf(info) ||
          whole.info().alias_of() != info.alias_of()) {
        return InvalidArgument("{} is {} on rank {}, but {} on rank {}", Quoted(info.name()),
                               Describe(whole.info()), place->second.rank, Describe(info), rank);
      }
      whole.mutable_slices()->MergeFrom(part.slices());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckReplicasAgree(std::span<Draft* const> drafts) {
  absl::flat_hash_map<SliceKey, std::pair<uint64_t, size_t>> seen;
  for (size_t rank = 0; rank < drafts.size(); ++rank) {
    for (const auto& [key, checksum] : drafts[rank]->checksums) {
      const auto [first_checksum, first_rank] = seen.try_emplace(key, checksum, rank).first->second;
      if (first_checksum == checksum) continue;
      return InvalidArgument(
          "{}: ranks {} and {} overlap at {} with different values; put it on one rank, or give "
          "each its own name or offset",
          Quoted(key.tensor), first_rank, rank, ToString(key.box));
    }
  }
  return absl::OkStatus();
}

absl::Status AddVocabulary(NewVocabulary& vocabulary, Contents& contents) {
  for (const NewVocabulary* other : contents.vocabularies) {
    if (other->declaration.name() != vocabulary.declaration.name()) continue;
    if (HaveSameTokens(other->tokens, vocabulary.tokens)) return absl::OkStatus();
    return InvalidArgument("two different vocabularies are named {}",
                           Quoted(vocabulary.declaration.name()));
  }
  contents.vocabularies.push_back(&vocabulary);
  return absl::OkStatus();
}

absl::StatusOr<Contents> Gather(std::span<Draft* const> drafts, bool are_ranks) {
  Contents contents;
  if (are_ranks) {
    WS_RETURN_IF_ERROR(JoinSlices(drafts, contents.tensors));
    WS_RETURN_IF_ERROR(CheckReplicasAgree(drafts));
  } else {
    contents.tensors = std::move(drafts.front()->tensors);
  }
  for (stored::Tensor& tensor : contents.tensors) {
    if (HasOpenLength(tensor.info()))
      tensor.mutable_info()->set_shape(0, RowsReached(tensor.slices()));
  }
  for (Draft* draft : drafts) {
    contents.metadata.insert(draft->metadata.begin(), draft->metadata.end());
    for (const RowUpdate& update : draft->row_updates) contents.row_updates.push_back(&update);
    for (NewVocabulary& vocabulary : draft->vocabularies)
      WS_RETURN_IF_ERROR(AddVocabulary(vocabulary, contents));
    for (const v1::Value& structure : draft->structures) {
      if (!contents.structure) contents.structure.emplace();
      WS_RETURN_IF_ERROR(MergeAgreeing(structure, *contents.structure));
    }
  }
  return contents;
}

absl::Status WriteStructure(Contents& contents, Upload& upload, ManifestBuilder& manifest,
                            const std::vector<std::string>& arrays) {
  WS_RETURN_IF_ERROR(AddMissing(arrays, *contents.structure));
  absl::flat_hash_set<std::string> absent = TensorsIn(*contents.structure);
  for (const std::string& name : arrays) absent.erase(name);
  if (!absent.empty())
    return InvalidArgument("the structure holds {}, which was not sent", Quoted(*absent.begin()));
  return WriteBlob("", v1::KIND_STRUCTURE, contents.structure->SerializeAsString(), upload,
                   manifest);
}

}  // namespace

absl::StatusOr<stored::Manifest> Assemble(std::span<Draft* const> drafts, bool are_ranks,
                                          VersionReader* base, Upload& upload) {
  WS_ASSIGN_OR_RETURN(Contents contents, Gather(drafts, are_ranks));
  if (base != nullptr) {
    WS_RETURN_IF_ERROR(Inherit(*base, upload, contents));
  } else if (!contents.row_updates.empty()) {
    return InvalidArgument("updating rows of {} needs a base",
                           Quoted(contents.row_updates[0]->rows.name()));
  }

  ManifestBuilder manifest;
  WS_RETURN_IF_ERROR(manifest.SetMetadata(contents.metadata));
  const std::vector<std::string> arrays =
      contents.structure ? contents.ArrayNames() : std::vector<std::string>();
  for (stored::Tensor& tensor : contents.tensors)
    WS_RETURN_IF_ERROR(manifest.Add(std::move(tensor)));
  if (contents.structure) WS_RETURN_IF_ERROR(WriteStructure(contents, upload, manifest, arrays));
  for (const NewVocabulary* vocabulary : contents.vocabularies) {
    WS_RETURN_IF_ERROR(
        WriteVocabulary(vocabulary->declaration, vocabulary->tokens, upload, manifest));
  }
  return std::move(manifest).Build();
}

}  // namespace warmstore
