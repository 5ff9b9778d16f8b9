// A checked input pipeline. Nothing is thrown through this class.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/site.h"

namespace warmstore::pipeline {

class Pipeline {
 public:
  struct Options {
    Environment* environment = nullptr;  // Must outlive it. Null to only describe it.
    Bytes constants;
    std::shared_ptr<const void> constants_owner;
    size_t max_buffered_bytes = 0;
    uint64_t seed = 0;  // For the ops that are given none.
    uint64_t epoch = 0;
    bool checks_files = true;
  };

  // Takes a serialized warmstore.v1.Function. An error names the stage at fault.
  static absl::StatusOr<std::unique_ptr<Pipeline>> Create(std::string_view graph,
                                                          const Options& options);

  const DatasetType& type() const { return *function_->result_specs[0].dataset; }
  // A serialized warmstore.v1.DatasetDescription.
  std::string Describe() const;
  const std::vector<Dependency>& sources() const { return compilation_.sources; }

  // These three are for one thread at a time. An empty state is the beginning.
  absl::Status Start(std::string_view state);
  // Gives false at the end. An error ends it too.
  absl::StatusOr<bool> Next(Element& out);
  // Appends its state. Returns false if a stage that works ahead has met an error.
  bool Save(std::string& out);

  // The rest is for any thread.
  void Cancel() { run_.is_cancelled = true; }
  const std::deque<Stage>& stages() const { return compilation_.stages; }
  size_t EstimateStateSize() const { return run_.buffered_bytes - run_.unsaved_bytes; }

 private:
  Pipeline() = default;

  Compilation compilation_{};
  Run run_;
  std::shared_ptr<const Function> function_;
  Iterator iterator_;
};

}  // namespace warmstore::pipeline
