#!/usr/bin/env bash
# Runs the tests of PIL images on several releases of Pillow, and on Pillow-SIMD. Each goes ahead of .venv's own.
source scripts/common.sh

for release in 'pillow==10.1.*' 'pillow==11.3.*' 'pillow==12.3.*' pillow simd; do
  folder=$root/build/pillow-simd
  if [ "$release" != simd ]; then
    folder=$work/$release
    "$python" -m pip install --quiet --no-deps --target "$folder" "$release"
  elif [ ! -d "$folder" ]; then
    continue
  fi
  export PYTHONPATH=$folder
  "$python" -c 'import PIL; print("Pillow", PIL.__version__)'
  "$python" -m visionops info | grep 'left to' || echo "  every op is identical"
  "$python" -m pytest -q --numprocesses 2 \
    tests/plugin/test_pillow*.py tests/*/test_decoding*.py tests/core/test_*jpeg*.py "$@"
done
