#!/usr/bin/env bash
# Builds with Clang, and runs the kernel tests and the comparisons with torchvision.
source scripts/common.sh
need clang clang
export CC=clang
enter_fresh_build
"$python" -m pytest -q tests/core tests/plugin/test_{warps,pooling,boxes,pillow,images}.py "$@"
