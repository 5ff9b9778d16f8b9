# Links no libprotobuf and opens no file, so that the Python extension can check pipelines too.
file(GLOB sources CONFIGURE_DEPENDS *.cc */*.cc)
warmstore_library(pipeline
  SOURCES ${sources}
  PUBLIC absl::flat_hash_map PkgConfig::xxhash warmstore::wire
  PRIVATE PkgConfig::isal simdjson::simdjson)
# Integer arithmetic on users' values wraps around, as TensorFlow's does.
target_compile_options(warmstore_pipeline PRIVATE -fwrapv)
# GCC warns wrongly whenever an absl::InlinedVector is copied with its unused room.
target_compile_options(warmstore_pipeline PUBLIC
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
