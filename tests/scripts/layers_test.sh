#!/usr/bin/env bash
# The check of the include layers passes includes that point down, and names each other one.
set -euo pipefail
layers=$(dirname "$(readlink -f "$0")")/../../scripts/layers
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
mkdir -p "$tree"/{include,src/base,src/linear}
printf '#include "%s"\n' base/a.hpp linear/b.hpp headroom/c.hpp >"$tree/src/linear/fine.cpp"
"$layers" "$tree"

# refuses FILE HEADER MESSAGE
refuses() {
  local output
  mkdir -p "$(dirname "$tree/$1")"
  printf '#include "%s"\n' "$2" >"$tree/$1"
  if output=$("$layers" "$tree" 2>&1) || [[ $output != *"$3"* ]]; then
    echo "$1 with $2 gave: $output" >&2
    exit 1
  fi
  rm "$tree/$1"
}

refuses src/base/up.cpp linear/b.hpp src/base/up.cpp:1
refuses src/linear/cpu/across.cpp backtest/job.hpp src/linear/cpu/across.cpp:1
refuses src/linear/around.cpp ../io/npy.hpp src/linear/around.cpp:1
refuses include/headroom/c.hpp base/a.hpp include/headroom/c.hpp:1
refuses src/backtest/signals/a.cpp backtest/accounts/plan.hpp src/backtest/signals/a.cpp:1
refuses src/backtest/accounts/a.cpp backtest/signals/plan.hpp src/backtest/accounts/a.cpp:1
refuses src/new/a.cpp base/a.hpp "no place"
