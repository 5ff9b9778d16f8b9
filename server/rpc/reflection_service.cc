// grpc.reflection.v1.ServerReflection.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "server/rpc/call.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;

enum RequestField : uint8_t { kFileByName = 3, kFileWithSymbol = 4, kListServices = 7 };
enum ResponseField : uint8_t { kOriginalRequest = 2, kFiles = 4, kServices = 6, kError = 7 };

// It comes first, and then all that it imports.
std::string Files(const FileDescriptor& file) {
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  std::string files = EncodeField(1, description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) files += Files(*file.dependency(i));
  return files;
}

std::string Answer(const ProtoField& question) {
  if (question.number == kListServices) {
    std::string services;
    for (const Service& service : OwnServices())
      services += EncodeField(1, EncodeField(1, service.name));
    return EncodeField(kServices, services);
  }
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  const std::string name(question.bytes);
  const FileDescriptor* file = question.number == kFileByName ? pool.FindFileByName(name)
                               : question.number == kFileWithSymbol
                                   ? pool.FindFileContainingSymbol(name)
                                   : nullptr;
  if (file != nullptr) return EncodeField(kFiles, Files(*file));
  const std::string error = EncodeField(1, static_cast<int>(absl::StatusCode::kNotFound));
  return EncodeField(kError, error + EncodeField(2, "there is no " + Quoted(name)));
}

absl::Status Reflect(ServerState&, Call& call) {
  while (std::optional<IncomingMessage> message = call.Receive()) {
    WS_ASSIGN_OR_RETURN(const ParsedMessage request, ParseMessage(*std::move(message)));
    ProtoField question{};
    WS_RETURN_IF_ERROR(ForEachField(request.fields, [&](const ProtoField& field) {
      if (field.number >= kFileByName) question = field;
      return absl::OkStatus();
    }));
    WS_RETURN_IF_ERROR(
        call.Send({EncodeField(kOriginalRequest, request.fields) + Answer(question)}));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Service> ReflectionServices() {
  const Method method{"ServerReflectionInfo", Reflect, Method::kOnlyReads};
  return {{"grpc.reflection.v1.ServerReflection", {method}},
          {"grpc.reflection.v1alpha.ServerReflection", {method}}};
}

}  // namespace warmstore
