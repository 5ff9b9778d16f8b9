#include "client/cpp/batched_request.h"
#include "client/cpp/fetcher.h"
#include "tensor/crc32c.h"

namespace warmstore {

absl::StatusOr<v1::VersionInfo> Client::Copy(const std::string& ref, const Client& destination,
                                             const std::string& name,
                                             const Progress& progress) const {
  WS_ASSIGN_OR_RETURN(v1::ShowResponse shown, Show(ref));
  v1::SaveRequest first;
  first.set_name(name.empty() ? shown.version().name() : name);
  first.set_step(shown.version().step());
  // The id follows from the source's, so that a copy which is repeated finds its work done.
  std::string id = shown.version().id();
  if (first.name() != shown.version().name()) {
    const uint32_t mark = Crc32c(AsBytes(first.name()), LoadUnaligned<uint32_t>(id.data()));
    std::memcpy(&id[id.size() - sizeof mark], &mark, sizeof mark);
  }
  if (auto earlier = destination.Resolve(fmt::format("{}@{}", first.name(), first.step()));
      earlier.ok() && earlier->id() == id) {
    return earlier;
  }
  first.set_version_id(id);
  first.set_is_copy(true);
  *first.mutable_metadata() = shown.metadata();

  Fetcher fetcher(*this, std::move(shown));
  BatchedRequest declarations(std::move(first));
  std::vector<TensorSource> tensors;
  for (int index = 0; index < fetcher.shown().tensors_size(); ++index) {
    const v1::TensorInfo& info = fetcher.shown().tensors(index);
    v1::TensorDeclaration declaration;
    *declaration.mutable_info() = info;
    if (info.alias_of().empty()) {
      declaration.add_slices()->set_byte_size(info.byte_size());
      const auto write = [&fetcher, index](ByteSink& sink) { return fetcher.Write(index, sink); };
      tensors.push_back({.name = info.name(), .slices = {{{}, info.byte_size(), write}}});
    }
    declarations.Add(&v1::SaveRequest::mutable_tensors, std::move(declaration));
  }
  Request request = std::move(declarations).Build();
  request.AddPayload([&](ByteSink& sink) {
    Meter meter(progress);
    for (const TensorSource& tensor : tensors) meter.Expect(tensor);
    for (const TensorSource& tensor : tensors)
      WS_RETURN_IF_ERROR(meter.Write(tensor.name, tensor.slices[0], sink));
    return absl::OkStatus();
  });
  return destination.CommitSave(std::move(request));
}

}  // namespace warmstore
