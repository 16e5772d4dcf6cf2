# shellcheck shell=bash
# Finds or installs what ./dev needs. Each need_* function puts its programs on PATH.

cache=${PLIMSOLL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/plimsoll}

fail() {
  echo "error: $*" >&2
  exit 1
}

have() {
  local program
  for program; do command -v "$program" >/dev/null || return 1; done
}

# Puts only the named programs on PATH: conda environments also hold compilers and libraries' tools.
expose() {
  local name=$1 folder=$2 program
  mkdir -p "$cache/$name-bin"
  for program in "${@:3}"; do ln -sf "$folder/$program" "$cache/$name-bin/"; done
  PATH=$cache/$name-bin:$PATH
}

# from_conda NAME "PACKAGE..." PROGRAM...
from_conda() {
  local name=$1 packages
  read -ra packages <<<"$2"
  if [[ ! -x $cache/$name/bin/$3 ]]; then
    have micromamba || fail "micromamba is needed to install $2"
    echo "Installing $2 into $cache" >&2
    micromamba create --quiet --yes --prefix "$cache/$name" --override-channels --channel conda-forge "${packages[@]}"
  fi
  expose "$name" "$cache/$name/bin" "${@:3}"
}

# Unpacks Debian packages without installing them, so it needs no root and starts no service.
from_debian() {
  local root=$cache/debian package
  have apt-get || fail "put these on PATH, as there is no apt-get to fetch them: $*"
  echo "Unpacking $* into $cache" >&2
  mkdir -p "$root/lists/partial"
  local options=(-qq -o "Dir::State::Lists=$root/lists" -o "Dir::Cache=$root" -o APT::Sandbox::User="$(id -un)")
  apt-get "${options[@]}" update
  (cd "$root" && apt-get "${options[@]}" download "$@")
  for package in "$root"/*.deb; do dpkg-deb --extract "$package" "$root" && rm "$package"; done
}

has_wasm_target() {
  [[ -d $(rustc --print target-libdir --target wasm32-unknown-unknown 2>/dev/null) ]]
}

need_wasm_toolchain() {
  has_wasm_target ||
    from_conda rust "rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0" \
      cargo cargo-clippy cargo-fmt clippy-driver rustc rustdoc rustfmt
}

prefer_wasm_toolchain() {
  if have micromamba; then need_wasm_toolchain; fi
}

# With a wrapper, so that no other program loads the libraries that come with it.
need_pgbouncer() {
  local root=$cache/debian
  # shellcheck disable=SC2046
  from_debian pgbouncer $(apt-cache -o "Dir::State::Lists=$root/lists" -o "Dir::Cache=$root" depends pgbouncer |
    grep -Eo 'lib(event|c-ares|cares)[-a-z0-9.]*')
  printf '#!/bin/sh\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$(echo "$root"/usr/lib/*-linux-gnu)" "$root/usr/sbin/pgbouncer" \
    >"$root/usr/bin/pgbouncer"
  chmod +x "$root/usr/bin/pgbouncer"
}

need_test_cluster() {
  have openssl git || fail "openssl and git are needed"
  # The API server's flags and the tests' manifests are those of this version, whatever else is installed.
  from_conda kubernetes "kubernetes-server=1.34 kubernetes-client=1.34 etcd" \
    kube-apiserver kube-controller-manager kube-scheduler kubectl etcd
  from_conda helm kubernetes-helm helm
  from_conda gitea gitea=1.25 gitea
  have initdb postgres pg_isready createdb || from_conda postgresql postgresql initdb postgres pg_isready createdb
  PATH=$PATH:$cache/debian/usr/bin
  have prometheus promtool prometheus-alertmanager victoria-metrics ||
    from_debian prometheus prometheus-alertmanager victoria-metrics
  have java javac || from_conda java openjdk=17 java javac
  have microsocks || from_debian microsocks
  have pgbouncer || need_pgbouncer
}

need_node_modules() {
  have node npm || from_conda node nodejs=22 node npm npx
  if [[ end2end/package-lock.json -nt end2end/node_modules/.package-lock.json ]]; then
    (cd end2end && npm ci --no-audit --no-fund)
  fi
}

need_browser() {
  need_node_modules
  if ! have chromium && [[ -z ${PLIMSOLL_CHROMIUM:-} ]]; then
    if [[ $(id -u) == 0 ]] && have apt-get; then
      apt-get -qq update && apt-get -qq install --yes chromium
    else
      export PLAYWRIGHT_BROWSERS_PATH=$cache/browsers
      (cd end2end && npx playwright install chromium)
    fi
  fi
  export PLIMSOLL_CHROMIUM=${PLIMSOLL_CHROMIUM:-$(command -v chromium || true)}
}

need_linters() {
  need_node_modules
  from_conda helm kubernetes-helm helm
  have shellcheck || from_conda shellcheck shellcheck shellcheck
}
