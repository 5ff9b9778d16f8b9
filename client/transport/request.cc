#include "client/transport/request.h"

#include <algorithm>

#include "wire/proto_fields.h"

namespace warmstore {
namespace {

enum VocabularyField : uint8_t {
  kTokenEnds = 2,
  kTokenBytes = 3,
  kIds = 4,
  kDetails = 7,
  kFileName = 8,
  kFileContents = 9,
};
enum DetailsField : uint8_t { kMeaningEnds = 1, kMeaningBytes = 2, kFlags = 3, kRoles = 4 };

std::string HeadOfNestedField(std::span<const int> path, size_t size) {
  const std::string inner = path.size() > 1 ? HeadOfNestedField(path.subspan(1), size) : "";
  std::string head;
  AppendDelimiter(path.front(), inner.size() + size, head);
  return head + inner;
}

}  // namespace

void Request::AddMessage(std::string message) {
  steps_.emplace_back([message = std::move(message)](MessageStream& stream, FrameWriter& frames) {
    WS_RETURN_IF_ERROR(frames.Flush());
    return stream.Send({message});
  });
}

void Request::AddArray(std::vector<int> field_path, Bytes contents) {
  steps_.emplace_back([path = std::move(field_path), contents](MessageStream& stream,
                                                               FrameWriter& frames) {
    WS_RETURN_IF_ERROR(frames.Flush());
    for (size_t done = 0; done < contents.size(); done += kMessageBytes) {
      const Bytes part = contents.subspan(done, std::min(kMessageBytes, contents.size() - done));
      OutgoingMessage message{HeadOfNestedField(path, part.size()), TakeBlock(), part.size()};
      CopyBytes(part, message.payload->data());
      WS_RETURN_IF_ERROR(stream.Send(std::move(message)));
    }
    return absl::OkStatus();
  });
}

void Request::AddField(const std::vector<int>& field_path, const std::string& contents) {
  AddMessage(HeadOfNestedField(field_path, contents.size()) + contents);
}

void Request::AddVocabulary(const std::vector<int>& field_path, const Vocabulary& vocabulary) {
  const auto path_to = [&](std::initializer_list<int> inner) {
    std::vector<int> path = field_path;
    path.insert(path.end(), inner);
    return path;
  };
  AddArray(path_to({kTokenEnds}), AsBytes(vocabulary.text.ends()));
  AddArray(path_to({kTokenBytes}), vocabulary.text.bytes());
  AddArray(path_to({kIds}), AsBytes(vocabulary.ids()));
  if (const auto& details = vocabulary.details) {
    AddArray(path_to({kDetails, kMeaningEnds}), AsBytes(details->meanings.ends()));
    AddArray(path_to({kDetails, kMeaningBytes}), details->meanings.bytes());
    AddArray(path_to({kDetails, kFlags}), AsBytes(details->flags));
    for (const auto& [role, id] : details->roles) {
      AddField(path_to({kDetails, kRoles}), EncodeField(1, role) + EncodeField(2, id));
    }
  }
  for (const auto& [name, contents] : vocabulary.files) {
    AddField(path_to({kFileName}), name);
    AddArray(path_to({kFileContents}), AsBytes(contents));
  }
}

void Request::AddPayload(ByteSource source) {
  steps_.emplace_back(
      [source = std::move(source)](MessageStream&, FrameWriter& frames) { return source(frames); });
}

absl::Status Request::SendTo(MessageStream& stream) const {
  FrameWriter frames(stream);
  for (const auto& step : steps_) WS_RETURN_IF_ERROR(step(stream, frames));
  return frames.Flush();
}

}  // namespace warmstore
