# Links no libprotobuf, so that the Python extension can use it.
warmstore_library(files
  SOURCES input_file.cc
  PUBLIC warmstore::tensor)

warmstore_library(formats
  SOURCES input_file.cc
  PUBLIC warmstore::files)
