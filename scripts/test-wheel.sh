#!/usr/bin/env bash
# Runs the NumPy tests against the repaired wheel, with no torch, on each Python that can be found.
source scripts/common.sh
enter_copy_of_tests

tested=0
for version in 3.11 3.12 3.13 3.14; do
  found=
  for candidate in "python$version" "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$version".*/bin/python; do
    if "$candidate" -m venv "$work/$version" >/dev/null 2>&1; then
      found=$candidate
      break
    fi
  done
  if [ -z "$found" ]; then
    echo "Python $version: not found, so not tested"
    continue
  fi
  echo "Python $version:"
  "$version/bin/pip" install --quiet numpy pytest pillow deflate
  "$version/bin/pip" install --quiet --no-deps "$root"/wheelhouse/*.whl
  "$version/bin/python" -m pytest -q tests/core | tail -n 20
  tested=1
done
[ "$tested" = 1 ]
