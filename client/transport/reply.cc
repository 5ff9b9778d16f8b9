#include "client/transport/reply.h"

#include "wire/piece_reader.h"
#include "wire/proto_fields.h"

namespace warmstore {

absl::Status Reply::Take(const ParsedMessage& message) {
  TakeFields(message.fields);
  return Scatter(message);
}

void Reply::Reset() {
  fields_.clear();
  if (diverted_ != nullptr) diverted_->Resize(0);
}

void Reply::TakeFields(const std::string& fields) {
  std::string_view rest = fields;
  // Serializers write fields in the order of their numbers.
  if (const auto head = ConsumeFieldHead(rest);
      head && head->number == diverted_field_ && head->value <= rest.size()) {
    diverted_->Append(AsBytes(rest.substr(0, head->value)));
    fields_ += rest.substr(head->value);
  } else {
    fields_ += fields;
  }
}

absl::Status Reply::Scatter(const ParsedMessage& message) {
  const RunTable& runs = message.runs;
  PieceReader payload(message.payload);
  for (size_t run = 0; run < runs.size(); ++run) {
    if (runs.target(run) >= targets_.size()) return Internal("the server sent an unasked result");
    Target& target = targets_[runs.target(run)];
    const uint64_t offset = runs.offsets[run];
    const uint64_t length = runs.length(run);
    if (offset > target.memory.size() || length > target.memory.size() - offset) {
      if (target.growing == nullptr || offset > UINT64_MAX / 4) {
        return Internal("the server sent bytes up to {} of a result of {}", offset + length,
                        target.memory.size());
      }
      target.growing->Resize(offset + length);
      target.memory = AsMutableBytes(*target.growing);
    }
    payload.CopyTo(target.memory.subspan(offset, length));
  }
  return absl::OkStatus();
}

}  // namespace warmstore
