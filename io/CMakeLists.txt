warmstore_library(io
  SOURCES background.cc bulk_writer.cc file.cc local_file.cc segment_reader.cc
  PUBLIC warmstore::tensor)
