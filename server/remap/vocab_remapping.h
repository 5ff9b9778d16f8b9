// GenerateVocabRemapping.
#pragma once

#include <cstdint>

#include "tensor/vocabulary.h"
#include "warmstore_remap.pb.h"

namespace warmstore {

struct VocabRemapping {
  Buffer ids;  // Of int64_t.
  int64_t num_present;
};

// Takes only the window and the duplicate rule from `options`.
absl::StatusOr<VocabRemapping> GenerateVocabRemapping(
    const Vocabulary& new_vocab, const Vocabulary& old_vocab,
    const v1::GenerateVocabRemappingRequest& options);

}  // namespace warmstore
