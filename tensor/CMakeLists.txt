warmstore_library(tensor
  SOURCES box.cc buffer.cc crc32c.cc dtype.cc errors.cc memory_budget.cc missing_cells.cc
          number_codec.cc parallel.cc random_id.cc run_pattern.cc seeded_random.cc
          string_column.cc vocabulary.cc
  PUBLIC absl::function_ref absl::inlined_vector absl::status absl::statusor absl::strings fmt::fmt
  PRIVATE absl::cleanup PkgConfig::isal)
