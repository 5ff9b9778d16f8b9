#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/save/draft.h"

namespace warmstore {

// All that a new version is to hold, before its manifest is made.
struct Contents {
  std::vector<std::string> ArrayNames() const {
    std::vector<std::string> names;
    for (const stored::Tensor& tensor : tensors) {
      if (tensor.info().kind() == v1::KIND_ARRAY) names.push_back(tensor.info().name());
    }
    return names;
  }

  Metadata metadata;
  std::vector<stored::Tensor> tensors;  // Those whose bytes are written.
  std::vector<const RowUpdate*> row_updates;
  std::vector<NewVocabulary*> vocabularies;
  std::optional<v1::Value> structure;
};

}  // namespace warmstore
