#!/usr/bin/env bash
# Cross-compiles every module for Windows x64, and runs the NumPy tests under Wine.
source scripts/common.sh
need clang clang
need x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32
need wine wine wine64
windows=$root/build/windows
from_conda "$windows/python" --platform win-64 python=3.11
# NumPy 2 calls functions that Wine 8 lacks.
[ -d "$windows/site" ] || "$python" -m pip install --quiet --target "$windows/site" --only-binary=:all: \
  --python-version 3.11 --platform win_amd64 'numpy<2' pytest colorama pillow deflate

# Clang, since GCC does not align the stack for AVX on Windows.
export CC="clang --target=x86_64-w64-mingw32 -DMS_WIN64 -I$windows/python/include" CFLAGS=-Wall
export LDSHARED="x86_64-w64-mingw32-gcc -shared -static-libgcc $windows/python/python3.dll"
enter_build windows
find visionops -name '*.abi3.so' | while read -r module; do mv "$module" "${module%.abi3.so}.pyd"; done

export WINEPREFIX=$windows/wine WINEDEBUG=-all PYTHONPATH="Z:$PWD;Z:$windows/site" VISIONOPS_TEST_INSTRUMENTED=1
# Pipes, since Python cannot start under Wine with a file for a standard stream.
: | wine "$windows/python/python.exe" -m pytest -q tests/core "$@" 2>&1 | cat
