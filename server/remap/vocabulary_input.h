#pragma once

#include <string>

#include "storage/store.h"
#include "tensor/vocabulary.h"
#include "warmstore_remap.pb.h"

namespace warmstore {

// Puts a vocabulary together from the parts that a stream brings.
class VocabularyInput {
 public:
  void Add(const v1::Vocabulary& part);
  absl::StatusOr<Vocabulary> Finish(Store& store) &&;

 private:
  StringColumn tokens_;
  Buffer token_ends_;
  Buffer token_bytes_;
  Buffer ids_;
  std::optional<v1::StoredVocabulary> stored_;
  bool decimal_ = false;
};

// An empty name stands for the version's only vocabulary.
absl::StatusOr<stored::TensorRecord> FindVocabulary(VersionReader& version,
                                                    const std::string& name);
absl::StatusOr<Vocabulary> ReadVocabulary(VersionReader& version, stored::TensorRecord record);

}  // namespace warmstore
