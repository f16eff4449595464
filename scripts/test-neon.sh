#!/usr/bin/env bash
# Cross-compiles the kernels for AArch64 and runs the NumPy tests under QEMU.
source scripts/aarch64.sh
"${emulated[@]}" -m pytest -q tests/core -m 'not subprocess' "$@"
