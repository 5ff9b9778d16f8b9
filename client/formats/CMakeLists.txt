# Links no libprotobuf, so that the Python extension can use it.
warmstore_library(files
  SOURCES candidates.cc input_file.cc lines.cc model_folder.cc vocabulary_file.cc
          vocabulary_path.cc
  PUBLIC warmstore::io
  PRIVATE simdjson::simdjson warmstore::wire)
add_subdirectory(vocabularies)

warmstore_library(formats
  SOURCES checkpoint.cc foreign_checkpoint.cc lazy_file.cc safetensors.cc
          safetensors_file.cc safetensors_index.cc tf_checkpoint.cc tf_data.cc tf_index.cc
          tf_paths.cc tf_table.cc
          export_steps.cc output_file.cc safetensors_writer.cc staged_files.cc tf_data_writer.cc
          tf_writer.cc
  PUBLIC warmstore::files
  PRIVATE absl::strings leveldb::leveldb re2::re2 simdjson::simdjson warmstore::wire)
