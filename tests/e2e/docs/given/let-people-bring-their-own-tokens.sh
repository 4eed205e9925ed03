#!/usr/bin/env bash
# A reader who tries again, as the page says, while their child is still starting.
npx() {
  for _ in 1 2 3 4 5; do
    command npx "$@" && return
  done
  return 1
}
