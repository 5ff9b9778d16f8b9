find_package(GTest CONFIG REQUIRED)

# One test program for each folder of unit/, named after it.
function(warmstore_unit_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cc)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE warmstore_testing GTest::gmock_main ${ARGN})
  # Tests spend their time in the libraries, and compile twice as fast this way.
  target_compile_options(${folder}_tests PRIVATE -O0)
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

add_library(warmstore_testing INTERFACE)
target_link_libraries(warmstore_testing INTERFACE warmstore::tensor GTest::gmock)

add_library(fuzz_targets STATIC fuzz/files.cc fuzz/pipelines.cc)
target_link_libraries(fuzz_targets PRIVATE warmstore::datasets warmstore::formats)
if(CMAKE_BUILD_TYPE STREQUAL Fuzzing)
  add_executable(fuzzer fuzz/main.cc)
  target_link_libraries(fuzzer PRIVATE fuzz_targets warmstore_options -fsanitize=fuzzer)
endif()

warmstore_unit_tests(fuzz fuzz_targets)
target_compile_definitions(fuzz_tests PRIVATE
  WARMSTORE_FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/inputs")
warmstore_unit_tests(formats warmstore::formats)
warmstore_unit_tests(io warmstore::io)
warmstore_unit_tests(remap warmstore::logic)
warmstore_unit_tests(storage warmstore::logic spdlog::spdlog)
warmstore_unit_tests(tensor)
warmstore_unit_tests(wire warmstore::proto warmstore::wire)

foreach(name iterate ranks remap)
  add_executable(${name}_example ${PROJECT_SOURCE_DIR}/examples/${name}.cc)
  target_link_libraries(${name}_example PRIVATE warmstore::client)
endforeach()

add_executable(bench_client bench/sweep/cpp_client.cc)
target_link_libraries(bench_client PRIVATE warmstore::client)
