#include "server/saving.h"

#include "storage/stored_vocabulary.h"
#include "tensor/random_id.h"

namespace warmstore {

absl::Status Saving::Begin(const v1::SaveRequest& request) {
  identity_.ref.name = request.name();
  if (request.has_step()) identity_.ref.step = request.step();
  identity_.id = request.version_id().empty() ? RandomId() : request.version_id();
  WS_ASSIGN_OR_RETURN(saved_by_earlier_try_, store_.Precheck(identity_));
  upload_ = store_.NewUpload();
  return manifest_.SetMetadata(request.metadata());
}

absl::Status Saving::Take(const v1::SaveRequest& request, std::span<const Bytes> payload) {
  if (commit_requested_) return InvalidArgument("a message follows the one with `commit`");
  if (!upload_) {
    WS_RETURN_IF_ERROR(Begin(request));
  } else if (!request.name().empty() || request.has_step() || !request.version_id().empty() ||
             !request.metadata().empty()) {
    return InvalidArgument("name, step, version_id and metadata belong in the first message");
  }
  commit_requested_ = request.commit();
  if (saved_by_earlier_try_) return absl::OkStatus();
  for (const v1::TensorDeclaration& declaration : request.tensors()) {
    const v1::TensorKind kind = declaration.info().kind();
    if (kind != v1::KIND_ARRAY && kind != v1::KIND_FILE && kind != v1::KIND_STRUCTURE) {
      return InvalidArgument("{}: only arrays, files and the structure are declared as tensors",
                             Quoted(declaration.info().name()));
    }
    WS_ASSIGN_OR_RETURN(stored::Tensor tensor, upload_->Declare(declaration));
    WS_RETURN_IF_ERROR(manifest_.Add(std::move(tensor)));
  }
  if (request.has_vocabulary()) vocabularies_.emplace_back().first = request.vocabulary();
  if (request.has_tokens()) {
    if (vocabularies_.empty()) return InvalidArgument("`tokens` come before any `vocabulary`");
    vocabularies_.back().second.Add(request.tokens());
  }
  for (const Bytes piece : payload) WS_RETURN_IF_ERROR(upload_->Append(piece));
  return absl::OkStatus();
}

absl::StatusOr<v1::VersionInfo> Saving::Commit() && {
  if (!commit_requested_) {
    return InvalidArgument("the stream ended without `commit`, so nothing was saved");
  }
  if (saved_by_earlier_try_) return *saved_by_earlier_try_;
  for (auto& [declaration, input] : vocabularies_) {
    const absl::StatusOr<Vocabulary> vocabulary = input.Finish(store_);
    WS_RETURN_IF_ERROR(Annotate(vocabulary.status(), "vocabulary " + Quoted(declaration.name())));
    WS_RETURN_IF_ERROR(WriteVocabulary(declaration, *vocabulary, *upload_, manifest_));
  }
  WS_RETURN_IF_ERROR(upload_->Finish());
  return store_.Commit(identity_, std::move(manifest_).Build());
}

}  // namespace warmstore
