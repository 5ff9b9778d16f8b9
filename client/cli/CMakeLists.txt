add_executable(warmstore_program
  bundle_commands.cc config_file.cc html_report.cc initializer_option.cc invocation.cc
  json_output.cc main.cc plan_file.cc remap_commands.cc terminal.cc transfer_commands.cc upkeep_commands.cc
  warm_start_commands.cc warm_start_report.cc)
target_link_libraries(warmstore_program PRIVATE
  warmstore::client warmstore::json warmstore::server CLI11::CLI11)
target_include_directories(warmstore_program SYSTEM PRIVATE ${toml_headers})
set_target_properties(warmstore_program PROPERTIES
  OUTPUT_NAME warmstore RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# CLI11 is slow to optimise. At -O0, its copies of inline functions would slow the server.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O1)
