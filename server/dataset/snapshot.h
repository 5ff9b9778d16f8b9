// Saved iterator states, as the server reads them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dataset/iterator_format.pb.h"
#include "pipeline/pipeline.h"
#include "storage/version_reader.h"
#include "wire/iterator_state.h"

namespace warmstore {

struct Snapshot {
  static absl::StatusOr<Snapshot> Parse(std::string_view encoding);

  stored::SnapshotHead head;
  std::string pipeline_state;  // Empty at the beginning.
};

// A snapshot up to its pipeline's state.
std::string EncodeHead(const stored::SnapshotHead& head);

// What some ranks saved. The snapshot is that of the one furthest behind.
struct SavedStates {
  static absl::StatusOr<SavedStates> Parse(std::string_view states,
                                           std::span<const uint64_t> sizes);
  static absl::StatusOr<SavedStates> Read(VersionReader& version, const std::string& name);

  Snapshot snapshot;
  std::vector<IteratorPosition> positions;
};

// Notes in `deal` what the pipeline is, and what it reads.
void Identify(const pipeline::Pipeline& pipeline, stored::Deal& deal);

// Each says how `pipeline` differs from the one that was noted, or gives nothing.
std::optional<std::string> FindOtherStage(const pipeline::Pipeline& pipeline,
                                          const stored::Deal& deal);
std::optional<std::string> FindOtherSource(const pipeline::Pipeline& pipeline,
                                           const stored::Deal& deal);

}  // namespace warmstore
