#pragma once

#include "client/transport/request.h"

namespace warmstore {

// Spreads a long repeated field over as many messages as it takes.
template <typename Message>
class BatchedRequest {
 public:
  explicit BatchedRequest(Message first) : message_(std::move(first)) {}

  template <typename Field, typename Item>
  void Add(Field* (Message::*field)(), Item item) {
    size_ += item.ByteSizeLong();
    *(message_.*field)()->Add() = std::move(item);
    if (size_ >= kMessageBytes) EndMessage();
  }

  Request Build() && {
    EndMessage();
    return std::move(request_);
  }

 private:
  void EndMessage() {
    request_.AddMessage(message_.SerializeAsString());
    message_.Clear();
    size_ = 0;
  }

  Request request_;
  Message message_;
  size_t size_ = 0;
};

}  // namespace warmstore
