warmstore_library(client
  SOURCES checkpoint_output.cc client.cc converting.cc copying.cc exporting.cc expression.cc fetcher.cc
          iterating.cc reading.cc remapping.cc saving.cc
  PUBLIC warmstore::formats warmstore::proto warmstore::transport
  PRIVATE gRPC::grpc++ re2::re2)
