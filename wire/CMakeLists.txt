warmstore_library(wire
  SOURCES frame.cc iterator_state.cc lock_file.cc message_stream.cc proto_fields.cc referral.cc
          rendezvous.cc tls.cc token.cc
  PUBLIC warmstore::io absl::cleanup absl::function_ref absl::strings)

warmstore_library(json SOURCES json.cc PUBLIC nlohmann_json::nlohmann_json warmstore::tensor)
