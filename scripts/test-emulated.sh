#!/usr/bin/env bash
# Runs the kernel tests on an emulated x86-64 CPU that has no AVX.
source scripts/common.sh
need qemu-x86_64 qemu-user
unset OPENBLAS_CORETYPE # which would have NumPy use the host's instructions
emulated=(qemu-x86_64 -cpu Nehalem "$python")

"${emulated[@]}" -c 'from visionops import _kernels; assert _kernels.instruction_sets() == ("portable",)'
VISIONOPS_TEST_INSTRUMENTED=1 "${emulated[@]}" -m pytest -q tests/core -m 'not subprocess' -k 'not onnx and not opencv' "$@"
