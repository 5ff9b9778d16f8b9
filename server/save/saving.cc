#include "server/save/saving.h"

#include "server/save/assembly.h"
#include "tensor/random_id.h"

namespace warmstore {

absl::Status Saving::Begin(const v1::SaveRequest& request) {
  if (request.has_writer()) return InvalidArgument("`writer` is for SavePart");
  identity_ = {{request.name()}, request.version_id().empty() ? RandomId() : request.version_id()};
  if (request.has_step()) identity_->ref.step = request.step();
  WS_ASSIGN_OR_RETURN(saved_by_earlier_try_, store_.Precheck(*identity_));
  if (saved_by_earlier_try_) return absl::OkStatus();
  WS_ASSIGN_OR_RETURN(base_, OpenBase(store_, request));
  return absl::OkStatus();
}

absl::Status Saving::Take(const v1::SaveRequest& request, std::span<const Bytes> payload) {
  if (!identity_) WS_RETURN_IF_ERROR(Begin(request));
  return saved_by_earlier_try_ ? absl::OkStatus() : draft_.Take(request, payload);
}

absl::StatusOr<v1::VersionInfo> Saving::Commit() && {
  if (saved_by_earlier_try_) return *saved_by_earlier_try_;
  WS_RETURN_IF_ERROR(draft_.Close());
  Draft* const only = &draft_;
  WS_ASSIGN_OR_RETURN(stored::Manifest manifest,
                      Assemble({&only, 1}, /*are_ranks=*/false, base_.get(), *draft_.upload));
  WS_RETURN_IF_ERROR(draft_.upload->Finish());
  return store_.Commit(*identity_, std::move(manifest));
}

absl::StatusOr<std::unique_ptr<VersionReader>> OpenBase(Store& store,
                                                        const v1::SaveRequest& request) {
  if (request.base().empty()) return nullptr;
  WS_ASSIGN_OR_RETURN(VersionReader base,
                      Annotate(store.Read(request.base(), request.base_id()), "the base"));
  return std::make_unique<VersionReader>(std::move(base));
}

}  // namespace warmstore
