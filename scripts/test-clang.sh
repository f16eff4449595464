#!/usr/bin/env bash
# Builds with Clang, and runs the kernel tests and the comparisons with torchvision.
source scripts/common.sh
need clang clang
export CC=clang
enter_build clang
"$python" -m pytest -q --numprocesses 2 tests/core tests/plugin/test_{warps,pooling,boxes,rotated_boxes,deform,pillow,images}.py "$@"
