include(cmake/client_dependencies.cmake)

foreach(package CLI11 nlohmann_json pugixml spdlog)
  find_package(${package} CONFIG REQUIRED)
endforeach()

pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl>=7.87)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy libhwy-contrib)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_library(farmhash farmhash REQUIRED)
find_path(farmhash_headers farmhash.h REQUIRED)
find_path(toml_headers toml++/toml.h REQUIRED)
