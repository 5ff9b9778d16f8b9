# Whoever links this chooses how to link gRPC.
warmstore_library(transport
  SOURCES channel.cc connection.cc element_chunk.cc element_stream.cc referred_read.cc
          replicas.cc reply.cc request.cc store_lease.cc
  PUBLIC warmstore::wire)
target_include_directories(warmstore_transport SYSTEM PRIVATE
  $<TARGET_PROPERTY:gRPC::grpc++,INTERFACE_INCLUDE_DIRECTORIES>)
