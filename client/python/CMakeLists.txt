find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# TensorFlow, PyTorch and grpcio each bring their own gRPC or protobuf. The
# extension can share their process because it has a private gRPC, has no
# libprotobuf, and exports one symbol.
foreach(name grpc++ grpc gpr upb address_sorting)
  find_library(static_${name} lib${name}.a REQUIRED)
  list(APPEND grpc_archives ${static_${name}})
endforeach()
get_target_property(grpc_needs gRPC::grpc INTERFACE_LINK_LIBRARIES)
get_target_property(gpr_needs gRPC::gpr INTERFACE_LINK_LIBRARIES)
list(APPEND grpc_needs ${gpr_needs})
list(FILTER grpc_needs INCLUDE REGEX "^absl::")
pkg_check_modules(grpc_shared REQUIRED IMPORTED_TARGET libcares re2 zlib)

nanobind_add_module(_native NOMINSIZE
  native/arrays.cc native/calls.cc native/datasets.cc native/interpreter.cc native/module.cc
  native/vocabularies.cc)
target_include_directories(_native SYSTEM PRIVATE ${NB_DIR}/include)
target_link_libraries(_native PRIVATE
  warmstore::files warmstore::pipeline warmstore::transport ${grpc_archives} ${grpc_needs}
  OpenSSL::SSL PkgConfig::grpc_shared)
target_link_options(_native PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/*.proto)
set(messages ${CMAKE_CURRENT_BINARY_DIR}/_proto)
add_custom_command(
  OUTPUT ${messages}/__init__.py
  COMMAND ${CMAKE_COMMAND} -E make_directory ${messages}
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --python_out=${messages}
          --pyi_out=${messages} ${protos}
  # protoc writes absolute imports, which would need top-level modules.
  COMMAND sh -c "sed -i 's/^import warmstore_/from . import warmstore_/' *.py *.pyi"
  COMMAND ${CMAKE_COMMAND} -E touch ${messages}/__init__.py
  WORKING_DIRECTORY ${messages}
  DEPENDS ${protos}
  VERBATIM)
file(MAKE_DIRECTORY ${messages})
add_custom_target(warmstore_python_messages ALL DEPENDS ${messages}/__init__.py)

set(only_for_python COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY warmstore DESTINATION . ${only_for_python} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${messages} DESTINATION warmstore ${only_for_python})
install(FILES ${protos} DESTINATION warmstore/proto ${only_for_python})
install(TARGETS _native DESTINATION warmstore ${only_for_python})
install(TARGETS warmstore_program DESTINATION warmstore/bin ${only_for_python})
