add_library(warmstore_options INTERFACE)
target_include_directories(warmstore_options INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:include/warmstore>)
target_compile_features(warmstore_options INTERFACE cxx_std_20)
target_compile_definitions(warmstore_options INTERFACE WARMSTORE_VERSION="${PROJECT_VERSION}")
# Fused multiply-adds would make seeded values depend on the processor.
target_compile_options(warmstore_options INTERFACE
  "$<BUILD_INTERFACE:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off;-ftree-vectorize>")
target_link_libraries(warmstore_options INTERFACE Threads::Threads)

# Defines the static library warmstore::NAME.
function(warmstore_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(warmstore_${name} STATIC ${arg_SOURCES})
  add_library(warmstore::${name} ALIAS warmstore_${name})
  target_link_libraries(warmstore_${name}
    PUBLIC warmstore_options ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Compiles .proto files of the current folder into `target`, where they are
# included by their base name.
function(warmstore_add_messages target)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  foreach(name ${ARGN})
    add_custom_command(
      OUTPUT ${out}/${name}.pb.cc ${out}/${name}.pb.h
      COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/proto
              -I${PROJECT_SOURCE_DIR}/storage
              --cpp_out=${out} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
      DEPENDS ${name}.proto)
    target_sources(${target} PRIVATE ${out}/${name}.pb.cc)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()
