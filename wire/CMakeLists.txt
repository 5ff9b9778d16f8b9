warmstore_library(wire
  SOURCES proto_fields.cc
  PUBLIC warmstore::tensor absl::function_ref)
