# The program, and the C++ client for find_package(warmstore).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS warmstore_program)

foreach(name client files formats io options proto tensor transport wire)
  set_target_properties(warmstore_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS warmstore_${name} EXPORT warmstore ARCHIVE)
endforeach()

install(DIRECTORY io proto tensor wire ${PROJECT_BINARY_DIR}/proto/generated/
  DESTINATION include/warmstore FILES_MATCHING PATTERN *.h PATTERN *.proto)
install(DIRECTORY client/cpp client/formats client/transport
  DESTINATION include/warmstore/client FILES_MATCHING PATTERN *.h)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/warmstore)
write_basic_package_version_file(warmstore-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT warmstore NAMESPACE warmstore:: FILE targets.cmake DESTINATION ${package})
install(FILES cmake/client_dependencies.cmake cmake/warmstore-config.cmake
  ${PROJECT_BINARY_DIR}/warmstore-config-version.cmake DESTINATION ${package})
