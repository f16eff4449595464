#!/usr/bin/env bash
# Builds the wheel for free-threaded Python, and runs the NumPy and threading tests against it with no GIL.
source scripts/common.sh
from_conda "$root/build/free-threaded/python" python-freethreading=3.14 pip
builder=$root/build/free-threaded/python/bin/python
"$builder" -m pip install --quiet 'setuptools>=77' 'Cython>=3.3'
"$builder" -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir "$work" .
"$builder" -m pip install --quiet numpy pytest pillow deflate
"$builder" -m pip install --quiet --no-deps --force-reinstall "$work"/*-cp314t-*.whl

enter_copy_of_tests
# Python warns if a module makes it turn the GIL back on.
"$builder" -m pytest -q -W 'error:The global interpreter lock' tests/core "$@"
