#pragma once

#include <string>

#include "storage/store.h"
#include "tensor/vocabulary.h"
#include "warmstore_vocabulary.pb.h"

namespace warmstore {

// Puts a vocabulary together from the parts that a stream brings.
class VocabularyInput {
 public:
  void Add(const v1::Vocabulary& part);
  // Call it once.
  absl::StatusOr<Vocabulary> Finish(Store& store);

  // After Finish, what a stored vocabulary was stored as.
  const std::optional<v1::TensorInfo>& stored_as() const { return stored_as_; }

  // Whether no part has said anything.
  bool empty() const { return ways_given() == 0; }

 private:
  int ways_given() const;
  absl::Status AttachDetails(Vocabulary& vocabulary);

  StringColumn tokens_;
  Buffer token_ends_;
  Buffer token_bytes_;
  Buffer ids_;
  std::optional<v1::StoredVocabulary> stored_;
  std::optional<v1::TensorInfo> stored_as_;
  bool decimal_ = false;
  Buffer meaning_ends_;
  Buffer meaning_bytes_;
  std::optional<TokenDetails> details_;
  std::vector<std::pair<std::string, std::string>> files_;
};

}  // namespace warmstore
