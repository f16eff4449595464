#!/usr/bin/env bash
# Installs from the wheel, the sdist and a git URL into a clean environment, and runs the demo each time.
source scripts/common.sh
cd "$work"
"$python" -m venv clean

for source in "$root"/wheelhouse/*.whl "$root"/dist/*.tar.gz "git+file://$root"; do
  echo "== $source"
  clean/bin/pip install --quiet "$source"
  clean/bin/visionops demo --samples 64 | tee demo.txt
  grep -qE 'on the (avx512vbmi|avx512|avx2|neon) kernels' demo.txt
  clean/bin/pip uninstall --quiet --yes visionops-cpu
done
