#!/usr/bin/env bash
# Fuzzes the JPEG and PNG decoders under AddressSanitizer and UBSan, comparing them with Pillow, torchvision and OpenCV.
# Arguments go to libFuzzer: -max_total_time=SECONDS sets the length, and the name of a file that failed runs it again.
source scripts/common.sh
need clang clang libclang-rt-dev
fuzzed=$root/build/fuzzed
[ -d "$fuzzed/site" ] || "$python" -m pip install --quiet --target "$fuzzed/site" atheris

# A copy of the built packages, in which only the decoders are compiled again.
cp -r visionops transforms_plugin _transforms_plugin_startup "$work"
build_sanitized_decoders clang "$work" -fsanitize=fuzzer-no-link

# The corpus is kept, so each run carries on from the last.
cd "$fuzzed"
PYTHONPATH=$work:$root/tests:$fuzzed/site LD_PRELOAD=$fuzzed/site/asan_with_fuzzer.so \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc \
  "$python" "$root/scripts/fuzz_decoding.py" "$@"
