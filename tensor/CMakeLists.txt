warmstore_library(tensor
  SOURCES box.cc buffer.cc crc32c.cc dtype.cc errors.cc memory_budget.cc missing_cells.cc
          number_codec.cc parallel.cc random_id.cc run_pattern.cc seeded_random.cc
          string_column.cc vocabulary.cc
  PUBLIC absl::function_ref absl::inlined_vector absl::status absl::statusor absl::strings fmt::fmt
  PRIVATE absl::cleanup PkgConfig::isal)
# Newer versions have moved fmt::format out of <fmt/core.h>, which on older ones compiles far faster.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  target_compile_definitions(warmstore_tensor PUBLIC FMT_DEPRECATED_HEAVY_CORE)
endif()
