// A model's JSON settings, as Hugging Face and BERT's first release write them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "server/warm_start/row_plan.h"

namespace warmstore {

class ModelConfig {
 public:
  static bool IsConfigFile(const std::string& name);

  // Takes the contents of such files by name. Returns INVALID_ARGUMENT for bad JSON.
  static absl::StatusOr<ModelConfig> Parse(std::map<std::string, std::string> files);

  std::optional<int64_t> vocab_size() const { return vocab_size_; }
  bool ties_head() const { return ties_head_; }

  // The files, with the sizes and token ids of the new vocabulary.
  std::map<std::string, std::string> Updated(const RowPlan& plan, bool has_new_tokenizer) const;

  // RoBERTa and its kin count positions from the padding token's id. Says how far
  // their position rows must move, and else 0.
  int64_t PositionShift(const RowPlan& plan) const;

 private:
  std::map<std::string, std::string> files_;
  std::optional<int64_t> vocab_size_;
  bool ties_head_ = true;
  std::optional<int64_t> first_position_;
};

}  // namespace warmstore
