warmstore_library(storage
  SOURCES catalog.cc collector.cc compaction.cc data_file.cc disk_backend.cc file_system.cc
          leveldb_env.cc manifest.cc
          manifest_builder.cc near_names.cc recovery.cc ref.cc repair.cc retention.cc
          rewind.cc row_moves.cc sealed_record.cc
          spool.cc store.cc store_folder.cc stored_vocabulary.cc string_runs.cc
          tensor_reader.cc upload.cc verify.cc version_reader.cc
          objects/bucket.cc objects/bucket_backend.cc objects/bucket_collector.cc
          objects/bucket_compaction.cc objects/downloads.cc objects/log_state.cc
          objects/object_cache.cc objects/object_log.cc objects/object_writer.cc
          objects/s3_endpoint.cc
  PUBLIC warmstore::io warmstore::proto absl::flat_hash_map absl::flat_hash_set
         absl::function_ref
  PRIVATE absl::cleanup absl::time leveldb::leveldb PkgConfig::curl PkgConfig::highway
          OpenSSL::Crypto pugixml::pugixml re2::re2 spdlog::spdlog)
warmstore_add_messages(warmstore_storage store_format)
