// A model's JSON settings, as Hugging Face and BERT's first release write them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "server/warm_start/row_plan.h"

namespace warmstore {

struct UpdatedConfig {
  std::map<std::string, std::string> files;
  // RoBERTa and its kin count positions from the padding token's id, so their
  // position rows must move this far.
  int64_t position_shift = 0;
};

class ModelConfig {
 public:
  static bool IsConfigFile(const std::string& name);

  // Takes the contents of such files by name. Returns INVALID_ARGUMENT for bad JSON.
  static absl::StatusOr<ModelConfig> Parse(std::map<std::string, std::string> files);

  bool empty() const { return files_.empty(); }
  std::optional<int64_t> vocab_size() const { return vocab_size_; }
  bool ties_head() const { return ties_head_; }

  // Gives the files the sizes and token ids of the new vocabulary, and tells
  // `report` of each change. Fails if the model needs a token that is gone.
  absl::StatusOr<UpdatedConfig> Update(const RowPlan& plan, bool has_new_tokenizer,
                                       v1::WarmStartResponse& report) const;

 private:
  std::map<std::string, std::string> files_;
  std::optional<int64_t> vocab_size_;
  bool ties_head_ = true;
  bool is_encoder_decoder_ = false;
  bool counts_positions_from_padding_ = false;
};

}  // namespace warmstore
