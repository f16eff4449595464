#!/usr/bin/env bash
# cibuildwheel's steps for this machine, without the container that it needs on Linux.
source scripts/common.sh

for platform in linux macos windows; do
  archs=$(case $platform in linux) echo x86_64,aarch64 ;; macos) echo arm64 ;; windows) echo AMD64 ;; esac)
  cibuildwheel --print-build-identifiers --platform "$platform" --archs "$archs"
done

rm -rf dist wheelhouse
python -m build --quiet # the sdist, then the wheel from the sdist
auditwheel repair --strip --wheel-dir wheelhouse dist/*.whl
abi3audit --strict wheelhouse/*.whl

wheel=$(echo wheelhouse/*-cp311-abi3-manylinux*.whl)
bytes=$(wc -c <"$wheel")
python -m zipfile --extract "$wheel" "$work"
libraries=$(for module in $(find "$work" -name "*.so"); do patchelf --print-needed "$module"; done | sort -u)
echo "$wheel: $bytes bytes, linking" $libraries
if [ "$bytes" -ge 5000000 ] || grep -E 'omp|torch|c10' <<<"$libraries"; then
  echo "the wheel must be under 5 MB, and link neither OpenMP nor torch" >&2
  exit 1
fi
