#!/usr/bin/env bash
# Runs the decoders' tests under AddressSanitizer and UBSan. Only their family is compiled again, so CI can afford it.
source scripts/common.sh
cp -r visionops "$work"
build_sanitized_decoders gcc "$work"
enter_copy_of_tests

export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
export VISIONOPS_TEST_INSTRUMENTED=1 PYTHONMALLOC=malloc PYTHONPATH=$work
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)" \
  "$python" -m pytest -q --capture=sys tests/core/test_decoding_damage.py "$@"
