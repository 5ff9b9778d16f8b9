// The .index file of a TensorFlow V2 checkpoint.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "client/formats/input_file.h"
#include "tensor/box.h"

namespace warmstore {

// As the size of a slice, stands for the whole axis.
inline constexpr int64_t kTfWholeAxis = -1;

// TensorFlow's BundleEntryProto: a tensor, or one slice of a partitioned tensor.
struct TfEntry {
  int dtype = 0;
  Shape shape;
  uint64_t shard = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint32_t masked_crc = 0;
  // If there are any, the bytes are in their entries. Not yet checked against `shape`.
  std::vector<Box> slices;
};

struct TfIndex {
  uint64_t num_shards = 0;
  std::map<std::string, TfEntry> tensors;  // By name.
  std::map<std::string, TfEntry> slices;   // By TfSliceKey.
};

// Returns UNIMPLEMENTED for a big-endian checkpoint or a newer format. Errors do not name the file.
absl::StatusOr<TfIndex> ReadTfIndex(const InputFile& file);

// No tensor of `index` may be partitioned.
absl::Status WriteTfIndex(const TfIndex& index, ByteSink& sink);

std::string TfSliceKey(std::string_view name, const Box& slice);

}  // namespace warmstore
