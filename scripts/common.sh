# Shared by the scripts beside it, which the Makefile runs from the project's root.
set -euo pipefail

root=$PWD
python=$root/.venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# need COMMAND_OR_FILE DEBIAN_PACKAGE...
need() {
  if command -v "$1" >/dev/null || [[ $1 = /* && -e $1 ]]; then return; fi
  if [ "$(id -u)" != 0 ]; then
    echo "$1 is missing. On Debian: apt-get install ${*:2}" >&2
    exit 1
  fi
  apt-get update -qq
  apt-get install -y -qq "${@:2}"
}

# Moves to a copy of the tests alone, from which the checkout's packages cannot be imported.
enter_copy_of_tests() {
  cp -r tests benchmarks data docs examples README.md pyproject.toml "$work"
  cd "$work"
}

# Moves to a copy of the project, and builds its kernels there with the caller's CC and flags.
enter_fresh_build() {
  "$python" -m pip install --quiet 'setuptools>=77' 'Cython>=3.3'
  cp -r visionops transforms_plugin setup.py LICENSE "$work"
  enter_copy_of_tests
  find visionops -name "*.so" -delete
  "$python" setup.py --quiet build_ext --inplace
  export PYTHONPATH=$work
}
