# Sourced by ./run. Each function does nothing when its packages are there.

system_packages=(
  ccache cmake g++ ninja-build pkg-config python3-dev python3-venv
  libabsl-dev libc-ares-dev libcli11-dev libcurl4-openssl-dev libfarmhash-dev libfmt-dev
  libgmock-dev libgrpc++-dev libgrpc-dev libgtest-dev libhwy-dev libisal-dev libleveldb-dev
  libmicrohttpd-dev libprotobuf-dev libpugixml-dev libre2-dev libsimdjson-dev libsnappy-dev
  libspdlog-dev libssl-dev libtomlplusplus-dev libxxhash-dev nlohmann-json3-dev openssl
  protobuf-compiler protobuf-compiler-grpc zlib1g-dev
)

# Installs the given Debian packages, or else those that the build needs.
install_system_packages() {
  (($# > 0)) || set -- "${system_packages[@]}"
  command -v dpkg-query >/dev/null || return 0
  local installed missing=() package as_root=()
  installed=$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    grep -qxF "$package installed" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
} >&2

# Installs one of pyproject.toml's dependency groups into build/venv.
install_python_group() {
  local stamp=$venv/$1.installed
  [[ $stamp -nt $root/pyproject.toml ]] && return 0
  echo "Installing Python packages: $1"
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install -q 'pip>=25.1'
  "$venv/bin/pip" install -q --no-compile --group "$root/pyproject.toml:$1"
  touch "$stamp"
} >&2

# Installs a program that neither Debian nor PyPI has, if micromamba is there to do it. The
# second argument is its package, if that has another name.
install_tool() {
  PATH=$PATH:$build/tools/$1/bin
  if ! command -v "$1" >/dev/null && command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$build/tools/$1" -c conda-forge "${2:-$1}"
  fi
} >&2

install_peers() {
  install_python_group test
  install_python_group peers
  install_tool grpcurl
  install_tool weed seaweedfs
}
