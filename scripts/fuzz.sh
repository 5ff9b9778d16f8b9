#!/usr/bin/env bash
# Fuzzes the targets of tests/fuzz under ASan and UBSan. An input that does harm is left in
# tests/fuzz/inputs, where the unit tests replay it.
set -euo pipefail

if (($# < 2)); then
  echo "usage: $0 BUILD_ROOT SECONDS [TARGET...]" >&2
  exit 2
fi
root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
folder=$1/fuzz seconds=$2 targets=("${@:3}")
((${#targets[@]} > 0)) || mapfile -t targets < <(ls "$root/tests/fuzz/inputs")

cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DWARMSTORE_TESTS=ON \
  -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Fuzzing -DCMAKE_CXX_FLAGS="-O1 -g1 -DNDEBUG \
  -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"
ninja -C "$folder" -j "$(nproc)" fuzzer
PYTHONPATH=$root/tests "$1/venv/bin/python" "$root/tests/fuzz/seeds.py" "$folder/corpus"

# An array may take 1 GiB, and a function may make several.
printf '%s\n' "${targets[@]}" | xargs -P "$(nproc)" -I@ env FUZZ_TARGET=@ "$folder/tests/fuzzer" \
  "$folder/corpus/@" -artifact_prefix="$root/tests/fuzz/inputs/@/" -max_total_time="$seconds" \
  -max_len=4096 -timeout=120 -report_slow_units=120 -rss_limit_mb=8192 -verbosity=0 -print_final_stats=1
