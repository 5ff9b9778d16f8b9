#!/usr/bin/env bash
# Runs the C++ unit tests under ASan and UBSan, and the concurrent ones under TSan.
set -euo pipefail

if (($# != 1)); then
  echo "usage: $0 BUILD_ROOT" >&2
  exit 2
fi
root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
build_root=$1

# Builds the programs of some folders of tests/unit in a build folder of their own, and runs them.
check() {
  local folder=$build_root/$1 sanitizers=$2 programs=("${@:3}")
  # NDEBUG stays, as the system's libraries were built with it and their headers depend on it.
  cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DWARMSTORE_TESTS=ON \
    -DCMAKE_BUILD_TYPE=Sanitized \
    -DCMAKE_CXX_FLAGS="-O1 -g1 -DNDEBUG -fsanitize=$sanitizers -fno-sanitize-recover=all"
  ninja -C "$folder" -j "$(nproc)" "${programs[@]/%/_tests}"
  local IFS='|'
  ctest --test-dir "$folder" --output-on-failure -j "$(nproc)" -R "^(${programs[*]})\$"
}

mapfile -t all < <(find "$root/tests/unit" -mindepth 1 -maxdepth 1 -type d -printf '%f\n')
UBSAN_OPTIONS=print_stacktrace=1 check asan address,undefined "${all[@]}"
# The crash sweep has one thread, and would take most of the time.
GTEST_FILTER='-*CrashSweep*:Syncs.*' check tsan thread io remap storage tensor
