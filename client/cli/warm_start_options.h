// A warm start as the command line and a plan file describe it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/formats/vocabulary_path.h"

namespace warmstore {

inline constexpr const char* kRuleSyntax = "auto, subword_mean, mean, matched_normal";

// The change of one vocabulary. A plan file's keys have these names.
struct RemapOptions {
  std::string name;
  VocabularyPath new_vocab;
  VocabularyPath old_vocab;
  std::vector<std::string> tensors;  // NAME[:AXIS]
  std::vector<std::string> exclude;
  std::string init = "auto";
  std::optional<int64_t> leading_rows;
  std::optional<int64_t> oov_buckets;
  std::optional<int64_t> new_leading_rows;
  std::optional<int64_t> new_oov_buckets;
  std::optional<int64_t> old_rows;
  std::optional<int64_t> rows;
  int64_t pad_to_multiple = 0;
  std::vector<std::string> special;  // ROLE=TOKEN
  std::optional<double> min_kept;
  std::string on_duplicate = "error";

  bool operator==(const RemapOptions&) const = default;
};

struct WarmStartOptions {
  RemapOptions remap;
  std::string plan;
  std::vector<std::string> renames;  // OLD=NEW
  uint64_t seed = 0;
  int64_t max_rows_in_memory = -1;
  bool dry_run = false;
  std::string report;
  bool overwrite = false;
};

// The changes that a plan file lists. Paths in it are relative to it.
absl::StatusOr<std::vector<RemapOptions>> ReadPlanFile(const std::string& path);

}  // namespace warmstore
