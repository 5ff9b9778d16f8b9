#pragma once

#include "absl/status/status.h"
#include "server/warm_start/token_matching.h"

namespace warmstore {

// Completes the new vocabulary's files, so that Transformers loads that tokenizer
// with these roles, and not the usual one for the model's type.
absl::Status CompleteTokenizerFiles(const Vocabulary& old_vocab, const Roles& roles,
                                    Vocabulary& new_vocab);

}  // namespace warmstore
