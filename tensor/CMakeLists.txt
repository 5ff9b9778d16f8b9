warmstore_library(tensor
  SOURCES box.cc buffer.cc crc32c.cc dtype.cc errors.cc missing_cells.cc number_codec.cc
          run_pattern.cc string_column.cc
  PUBLIC absl::inlined_vector absl::status absl::statusor fmt::fmt
  PRIVATE PkgConfig::isal)
