#!/usr/bin/env bash
# Starts a server, imports the toy model beside this file and moves it to a new vocabulary.
set -euo pipefail

program=$(realpath "${1:?usage: demo.sh PATH_OF_WARMSTORE}")
cd "$(dirname "${BASH_SOURCE[0]}")"
store=$(mktemp -d)
export WARMSTORE_TOKEN
WARMSTORE_TOKEN=$(cat /proc/sys/kernel/random/uuid)

echo "\$ warmstore serve --store $store --listen 127.0.0.1:0 &"
exec {output}< <(exec "$program" serve --store "$store" --listen 127.0.0.1:0 2>/dev/null)
server=$!
trap 'kill "$server"; wait "$server" || true; rm -rf "$store"' EXIT
read -r -u "$output" ready
echo "$ready"
export WARMSTORE_SERVER=${ready#listening on }

step() {
  printf '\n$ warmstore %s\n' "$*"
  "$program" "$@"
}

step import toy.safetensors toy --vocab old_vocab.txt
step show toy
step remap-matrix toy embedding --new new_vocab.txt --init normal
