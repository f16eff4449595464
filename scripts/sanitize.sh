#!/usr/bin/env bash
# Runs the kernel tests under AddressSanitizer and UBSan.
source scripts/common.sh
export CC=gcc VISIONOPS_SANITIZE=1
enter_build sanitized

# Python leaks by design, and the tests of failed allocations need malloc to return null.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
export VISIONOPS_TEST_INSTRUMENTED=1 PYTHONMALLOC=malloc
# The C++ library must be loaded first too, or the sanitizer cannot pass on torch's exceptions.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)" \
  "$python" -m pytest -q --numprocesses 2 --capture=sys tests/core tests/with_torch/test_{compose,tensor_pooling,tensor_rotated}.py \
  tests/plugin/test_{warps,pooling,boxes,rotated_boxes,deform,pillow,pillow_safety,images,image_safety,alpha_and_arrays,decoding,detectors,volumes,fusing,opencv}.py \
  -k 'not example and not compiled and not opcheck and not watches' "$@"
