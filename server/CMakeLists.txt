# What the server does, without gRPC.
warmstore_library(logic
  SOURCES remap/column_remapping.cc remap/held_table.cc remap/initializer.cc
          remap/matrix_remapping.cc remap/token_index.cc remap/vocab_remapping.cc
          remap/vocabulary_input.cc diff.cc
          save/assembly.cc save/attempts.cc save/draft.cc save/folding.cc save/inheritance.cc
          save/part_codec.cc save/rank_save.cc save/round.cc save/round_board.cc save/saving.cc
          save/shared_attempts.cc save/shared_round.cc save/structure.cc stripe.cc
          warm_start/axis_remapping.cc warm_start/discovery.cc warm_start/model_config.cc
          warm_start/model_tensors.cc warm_start/new_rows.cc warm_start/renaming.cc
          warm_start/row_plan.cc warm_start/row_shuffle.cc warm_start/subwords.cc
          warm_start/tensor_policy.cc warm_start/token_matching.cc warm_start/tokenizer_files.cc
          warm_start/vocabulary_change.cc warm_start/warm_start.cc
  PUBLIC warmstore::storage
  PRIVATE PkgConfig::xxhash re2::re2 warmstore::json warmstore::wire)
warmstore_add_messages(warmstore_logic save/round_format)

warmstore_library(datasets
  SOURCES dataset/bucket_root.cc dataset/deal.cc dataset/dealer.cc dataset/element_writer.cc
          dataset/exchanges.cc dataset/feed.cc dataset/folder_root.cc dataset/groups.cc
          dataset/iteration.cc dataset/server_environment.cc dataset/snapshot.cc
  PUBLIC warmstore::logic warmstore::pipeline
  PRIVATE ${farmhash})
target_include_directories(warmstore_datasets SYSTEM PRIVATE ${farmhash_headers})
warmstore_add_messages(warmstore_datasets dataset/iterator_format)

warmstore_library(server
  SOURCES logging.cc metrics.cc process_memory.cc rpc/bundle_service.cc rpc/call.cc
          rpc/dataset_service.cc rpc/grpc_server.cc rpc/listen_address.cc
          rpc/reflection_service.cc rpc/remap_service.cc rpc/upkeep_service.cc serve.cc
  PUBLIC warmstore::wire
  PRIVATE warmstore::datasets gRPC::grpc++ nlohmann_json::nlohmann_json OpenSSL::Crypto
          PkgConfig::microhttpd spdlog::spdlog)
