cmake_minimum_required(VERSION 3.22)
project(warmstore VERSION 0.1.0 LANGUAGES C CXX)

option(WARMSTORE_PYTHON "Build the Python package" OFF)
option(WARMSTORE_TESTS "Build the tests and benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# One target a folder, each linking only to those above it.
add_subdirectory(proto)
add_subdirectory(tensor)
add_subdirectory(wire)
add_subdirectory(client/formats)

if(WARMSTORE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
