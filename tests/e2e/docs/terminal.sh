#!/usr/bin/env bash
# The start of each walk: a person at a terminal, in a copy of the examples, who waits for a server
# to come up before they type on. What they see goes to standard output.
set -euo pipefail
PATH=$PATH:/usr/sbin ip link set lo up
exec 3>&2 2>&1
block=0 logs=()
trap 'cat /dev/null "${logs[@]}"; echo "stopped in the block at line $block" >&3' EXIT

mkdir bin work
ln -s "$BINARY" bin/wyegate
PATH=$PWD/bin:$PATH
cd work
cp -r "$REPOSITORY/policies" .

save() {
  mkdir -p "$(dirname "$1")"
  cat >"$1"
}

# Runs a server in the background, and waits until it is up.
start() {
  local log
  log=$(mktemp --tmpdir="$HOME")
  env "$@" >>"$log" 2>&1 &
  until grep -qE '^http.*/mcp$|Ready to accept' "$log"; do
    kill -0 $! || { cat "$log" && return 1; }
    sleep 0.02
  done
  logs+=("$log")
  ! grep -E 'upstream is (degraded|down)' "$log"
}

# A proxy in the foreground is stopped once it is up.
wyegate() {
  if [[ $1 == serve ]]; then
    start wyegate "$@"
    kill $!
    wait $!
  else
    command wyegate "$@"
  fi
}
