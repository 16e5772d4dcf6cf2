#!/usr/bin/env bash
# Prints the licences of everything that the binary and its WASM bundle are built from. Run it after a build.
set -euo pipefail
shopt -s nullglob nocaseglob
cd "$(dirname "$0")/.."

crates() {
  cargo tree --locked --edges normal,no-proc-macro --prefix none --format '{p} {l}' "$@"
}

cat NOTICE
{ crates --package plimsoll && crates --package plimsoll-app --features hydrate --target wasm32-unknown-unknown; } |
  sed -e '/^plimsoll/d' -e 's/ (\*)$//' | sort -u |
  while read -r name version licence; do
    printf '\n===== %s %s: %s\n' "$name" "$version" "$licence"
    for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/{licen[cs]e,copying,notice}*; do
      if [[ -f $file ]]; then cat "$file"; fi
    done
  done
