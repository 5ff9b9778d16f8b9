// Connecting, and the calls that move no tensor bytes.
#include "client/cpp/client.h"

#include "proto/conversions.h"

namespace warmstore {

absl::StatusOr<Client> Client::Connect(ConnectOptions options) {
  WS_ASSIGN_OR_RETURN(auto connection, Connection::Connect(std::move(options)));
  return Client(std::move(connection));
}

absl::StatusOr<Client> Client::Open(const std::filesystem::path& store, const std::string& program,
                                    ConnectOptions options) {
  WS_ASSIGN_OR_RETURN(auto connection, Connection::Open(store, program, std::move(options)));
  return Client(std::move(connection));
}

absl::StatusOr<std::vector<v1::VersionInfo>> Client::CallForVersions(
    const std::string& method, const google::protobuf::MessageLite& request) const {
  WS_ASSIGN_OR_RETURN(const auto response,
                      Call<v1::ListResponse>(method, Request(request.SerializeAsString())));
  return std::vector<v1::VersionInfo>(response.versions().begin(), response.versions().end());
}

absl::StatusOr<std::vector<v1::VersionInfo>> Client::List(const std::string& name) const {
  v1::ListRequest request;
  request.set_name(name);
  return CallForVersions("BundleService/List", request);
}

absl::StatusOr<std::vector<v1::VersionInfo>> Client::Rewind(const std::string& ref) const {
  v1::RewindRequest request;
  request.set_ref(ref);
  return CallForVersions("UpkeepService/Rewind", request);
}

absl::StatusOr<std::vector<v1::VersionInfo>> Client::Restore(const std::string& ref) const {
  v1::RestoreRequest request;
  request.set_ref(ref);
  return CallForVersions("UpkeepService/Restore", request);
}

absl::StatusOr<v1::RetainResponse> Client::Retain(const v1::RetainRequest& request) const {
  return Call<v1::RetainResponse>("UpkeepService/Retain", Request(request.SerializeAsString()));
}

absl::StatusOr<v1::CollectResponse> Client::Collect() const {
  return Call<v1::CollectResponse>("UpkeepService/Collect", Request(""));
}

absl::StatusOr<v1::RepairResponse> Client::Repair() const {
  return Call<v1::RepairResponse>("UpkeepService/Repair", Request(""));
}

absl::StatusOr<v1::ShowResponse> Client::Show(const std::string& ref,
                                              std::span<const std::string> names,
                                              v1::TensorKind kind) const {
  v1::ShowRequest first;
  first.set_ref(ref);
  first.set_kind(kind);
  v1::ShowResponse all;
  do {
    v1::ShowRequest request = first;
    for (size_t size = 0; !names.empty() && size < kMessageBytes; names = names.subspan(1)) {
      request.add_names(names.front());
      size += names.front().size() + 4;
    }
    WS_ASSIGN_OR_RETURN(auto part, Call<v1::ShowResponse>("BundleService/Show",
                                                          Request(request.SerializeAsString())));
    if (!all.has_version()) {
      all = std::move(part);
    } else {
      all.mutable_tensors()->MergeFrom(part.tensors());
    }
    first.set_ref(RefOf(all.version()));
  } while (!names.empty());
  return all;
}

absl::StatusOr<v1::VersionInfo> Client::Resolve(const std::string& ref) const {
  v1::ShowRequest request;
  request.set_ref(ref);
  request.set_version_only(true);
  WS_ASSIGN_OR_RETURN(
      const auto shown,
      Call<v1::ShowResponse>("BundleService/Show", Request(request.SerializeAsString())));
  return shown.version();
}

absl::Status Client::Delete(const std::string& ref) const {
  const absl::StatusOr<v1::VersionInfo> shown = Resolve(ref);
  // A damaged version cannot be shown, but can be deleted.
  if (!absl::IsDataLoss(shown.status())) WS_RETURN_IF_ERROR(shown.status());
  v1::DeleteRequest request;
  request.set_ref(ref);
  if (shown.ok()) request.set_version_id(shown->id());
  return Call<v1::DeleteResponse>("BundleService/Delete", Request(request.SerializeAsString()))
      .status();
}

absl::StatusOr<v1::VerifyResponse> Client::Verify(const std::string& ref) const {
  v1::VerifyRequest request;
  request.set_ref(ref);
  return Call<v1::VerifyResponse>("BundleService/Verify", Request(request.SerializeAsString()));
}

absl::StatusOr<v1::DiffResponse> Client::Diff(const std::string& old_ref,
                                              const std::string& new_ref) const {
  v1::DiffRequest request;
  request.set_old_ref(old_ref);
  request.set_new_ref(new_ref);
  return Call<v1::DiffResponse>("BundleService/Diff", Request(request.SerializeAsString()));
}

}  // namespace warmstore
