#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tensor/tensor_source.h"
#include "tensor/vocabulary.h"
#include "wire/frame.h"

namespace warmstore {

// All that a call sends, kept so that it can be sent again. Borrows the memory
// that it is given.
class Request {
 public:
  Request() = default;
  explicit Request(std::string message) { AddMessage(std::move(message)); }

  // One serialized request message.
  void AddMessage(std::string message);

  // The contents of a bytes field or a packed fixed-width one, in as many
  // messages as they take. `field_path` has its number after those of the
  // message fields that it is nested in.
  void AddArray(std::vector<int> field_path, Bytes contents);

  // One short string or message field, which is sent even if it is empty.
  void AddField(const std::vector<int>& field_path, const std::string& contents);

  // A warmstore.v1.Vocabulary field.
  void AddVocabulary(const std::vector<int>& field_path, const Vocabulary& vocabulary);

  // Bytes to send in frames, which neighbouring payloads share.
  void AddPayload(ByteSource source);

  // Requests of one group go to one replica.
  const std::string& group() const { return group_; }
  void set_group(std::string group) { group_ = std::move(group); }

  absl::Status SendTo(MessageStream& stream) const;

 private:
  std::string group_;
  std::vector<std::function<absl::Status(MessageStream&, FrameWriter&)>> steps_;
};

}  // namespace warmstore
