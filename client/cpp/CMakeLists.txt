warmstore_library(client
  SOURCES client.cc reading.cc remapping.cc saving.cc
  PUBLIC warmstore::formats warmstore::proto warmstore::transport
  PRIVATE gRPC::grpc++)
