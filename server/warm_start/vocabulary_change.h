// One vocabulary's part in a warm start: its two layouts and the match of its tokens.
#pragma once

#include <optional>
#include <span>

#include "server/remap/vocabulary_input.h"
#include "server/warm_start/discovery.h"
#include "server/warm_start/model_config.h"

namespace warmstore {

struct RemapInput {
  v1::Remap options;
  VocabularyInput new_vocab;
  VocabularyInput old_vocab;
};

// What a warm start knows about its source.
struct SourceModel {
  Store& store;
  VersionReader& version;
  std::vector<v1::TensorInfo> vocabularies;
  std::vector<ModelTensor> tensors;
  ModelConfig config;
};

struct VocabularyChange {
  // Returns FAILED_PRECONDITION if too few of the old tokens are kept.
  static absl::StatusOr<VocabularyChange> Plan(RemapInput& input, const SourceModel& source);

  Indexer indexer;
  RowPlan plan;
  Vocabulary new_vocab;
  bool drops_tokenizer = false;  // The old files no longer fit, and there are no new ones.
  v1::VocabularyReport report;
};

// A stored vocabulary that stays as it is.
Indexer IndexerOf(const v1::TensorInfo& vocabulary);

}  // namespace warmstore
