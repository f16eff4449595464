#!/usr/bin/env bash
# Builds Pillow-SIMD for AVX2, as a peer for the benchmarks and the tests. It exists only for x86-64.
source scripts/common.sh
[ "$(uname -m)" = x86_64 ] || exit 0
need /usr/include/jpeglib.h libjpeg-dev
need /usr/include/zlib.h zlib1g-dev
CC="cc -mavx2" "$python" -m pip install --quiet --no-deps --no-cache-dir --target build/pillow-simd pillow-simd
