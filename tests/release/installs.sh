#!/usr/bin/env bash
# Installs the last commit as a stranger would, from a wheel and from a git URL, each into an empty environment outside
# the checkout, and runs `xpose demo` there. Needs uv on the PATH. Name `wheel` or `git` to try only that one.
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
commit=$(git -C "$checkout" rev-parse HEAD)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONDONTWRITEBYTECODE PYTHONPATH VIRTUAL_ENV RAY_ADDRESS XPOSE_WORKSPACE XPOSE_CONFIG
export XDG_STATE_HOME=$scratch/state UV_CONSTRAINT=$scratch/source/constraints.txt
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL="" RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
git -C "$checkout" archive --prefix=source/ "$commit" | tar -x

# Leaves the shell in a folder of its own, with that install's `xpose` first on the PATH.
install() {
  mkdir "$1" && cd "$1"
  uv venv --quiet --python python3 environment
  uv pip install --quiet --python environment/bin/python "$2"
  PATH=$PWD/environment/bin:$PATH
  # Every preset, prompt, template and data file, and nothing else.
  diff --recursive --exclude=__pycache__ ../source/xpose_ray environment/lib/python*/site-packages/xpose_ray
  xpose --version
}

demo() {
  xpose demo | tee demo.txt
  grep --quiet '"The Tarn dam has not burst' demo.txt
  [ "$(grep --count '^  Finding: refuted' demo.txt)" = 4 ]
  [ "$(grep --count '^  Finding: supported' demo.txt)" -ge 3 ]
  xpose review --workspace xpose-demo --report report.html --post flood
  grep --quiet 'The Tarn dam has not burst' report.html
}

from_wheel() {
  uv build --quiet --out-dir dist source
  install wheel "$scratch"/dist/*.whl
  demo
}

from_git() {
  install git "git+file://$checkout@$commit"
  demo

  # The line that a missing extra names must install it.
  local graphs=(doctor --workspace xpose-demo --set detector.name=ebgcn)
  if xpose "${graphs[@]}" >doctor.txt; then
    echo "doctor did not miss the graphs extra" >&2
    return 1
  fi
  bash -c "$(sed -n 's/.*Install it: //p' doctor.txt)"
  xpose "${graphs[@]}"
}

(($#)) || set -- wheel git
for way; do
  SECONDS=0
  ("from_$way")
  echo "The install from $way works ($SECONDS s)."
done
