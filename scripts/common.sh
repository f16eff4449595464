# Shared by the scripts beside it, which the Makefile runs from the project's root.
set -euo pipefail

root=$PWD
python=$root/.venv/bin/python
tested=(tests benchmarks data docs examples README.md pyproject.toml)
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
  cp -r "${tested[@]}" "$work"
  cd "$work"
}

# enter_build NAME
# Moves to a copy of the project in build/NAME, and builds its kernels there with the caller's CC and flags.
# The copy is kept, so that only what changed is compiled again.
enter_build() {
  local tree=$root/build/$1/tree
  "$python" -m pip install --quiet 'setuptools>=77' 'Cython>=3.3'
  mkdir -p "$tree"
  find "$tree" -mindepth 1 -maxdepth 1 ! -name build -exec rm -r {} +
  tar -c --exclude='*.so' --exclude=__pycache__ "${tested[@]}" visionops transforms_plugin _transforms_plugin_startup \
    setup.py LICENSE | tar -xC "$tree"
  cd "$tree"
  mkdir -p build
  cp -au "$root/build/cython" build # the generated C is the same for every compiler
  "$python" setup.py --quiet build_ext --inplace
  export PYTHONPATH=$tree
}

# build_sanitized_decoders COMPILER FOLDER FLAG...
# Replaces the codec family in FOLDER's copy of the package by one that is compiled with the sanitizers.
build_sanitized_decoders() {
  local isa flags include
  isa=$("$python" -c 'from visionops import _kernels; print(_kernels.active.codec.__name__.rpartition("._")[2])')
  flags=$("$python" -c "from visionops._kernels._sets import *; print(*{s.name: s for s in INSTRUCTION_SETS}['$isa'].gnu_flags)")
  include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  # shellcheck disable=SC2086
  "$1" -shared -fPIC -O1 -g -w -fno-strict-aliasing $flags -fsanitize=address,undefined -fno-sanitize-recover=all "${@:3}" \
    -DPy_LIMITED_API=0x030B0000 -DVISIONOPS_ISA="$isa" -Ivisionops/_kernels/simd -I"$include" \
    "build/cython/$isa/visionops/_kernels/codec/family.c" -o "$2/visionops/_kernels/codec/_$isa.abi3.so"
}

# from_conda FOLDER MICROMAMBA_ARGUMENT...
from_conda() {
  [ -d "$1" ] && return
  command -v micromamba >/dev/null || { echo "micromamba is missing" >&2 && exit 1; }
  micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:2}"
}
