# What the C++ client links. It is installed with the client.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(OpenSSL REQUIRED)

# Recent Protobuf has its own CMake package, which brings its Abseil with it.
set(protobuf_MODULE_COMPATIBLE ON)
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()

foreach(package absl fmt gRPC leveldb simdjson)
  find_package(${package} CONFIG REQUIRED)
endforeach()

pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
