# What the server does, without gRPC.
warmstore_library(logic
  SOURCES remap/column_remapping.cc remap/initializer.cc remap/matrix_remapping.cc
          remap/token_index.cc remap/vocab_remapping.cc remap/vocabulary_input.cc saving.cc
  PUBLIC warmstore::storage
  PRIVATE PkgConfig::xxhash)

warmstore_library(server
  SOURCES rpc/bundle_service.cc rpc/call.cc rpc/grpc_server.cc rpc/listen_address.cc
          rpc/remap_service.cc serve.cc
  PRIVATE warmstore::logic warmstore::wire gRPC::grpc++ gRPC::grpc++_reflection OpenSSL::Crypto
          spdlog::spdlog)
