#!/usr/bin/env bash
# Fuzzes the JPEG and PNG decoders under AddressSanitizer and UBSan, comparing them with Pillow.
# Arguments go to libFuzzer: -max_total_time=SECONDS sets the length, and the name of a file that failed runs it again.
source scripts/common.sh
need clang clang libclang-rt-dev
fuzzed=$root/build/fuzzed
[ -d "$fuzzed/site" ] || "$python" -m pip install --quiet --target "$fuzzed/site" atheris

# A copy of the built package, in which only the decoders are compiled again.
cp -r visionops "$work"
isa=$("$python" -c 'from visionops import _kernels; print(_kernels.active.codec.__name__.rpartition("._")[2])')
flags=$("$python" -c "from visionops._kernels._sets import *; print(*{s.name: s for s in INSTRUCTION_SETS}['$isa'].gnu_flags)")
include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
# shellcheck disable=SC2086
clang -shared -fPIC -O1 -g -w -fno-strict-aliasing $flags -fsanitize=address,undefined,fuzzer-no-link \
  -fno-sanitize-recover=all -DPy_LIMITED_API=0x030B0000 -DVISIONOPS_ISA="$isa" -Ivisionops/_kernels/simd -I"$include" \
  "build/cython/$isa/visionops/_kernels/codec/family.c" -o "$work/visionops/_kernels/codec/_$isa.abi3.so"

# The corpus is kept, so each run carries on from the last.
cd "$fuzzed"
PYTHONPATH=$work:$root/tests:$fuzzed/site LD_PRELOAD=$fuzzed/site/asan_with_fuzzer.so \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc \
  "$python" "$root/scripts/fuzz_decoding.py" "$@"
