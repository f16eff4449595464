#!/usr/bin/env bash
# Runs the tests that use torch on the newest torchvision and Pillow. Its environment is kept, since it is large.
source scripts/common.sh
environment=${NEWEST_VENV:-$root/build/newest}
[ -d "$environment" ] || "$python" -m venv "$environment"
"$environment/bin/pip" install --quiet --upgrade torchvision pillow pytest pytest-xdist scikit-image timm tqdm deflate
export PYTHONPATH=$root
"$environment/bin/python" -m visionops info
"$environment/bin/python" -m pytest -q --numprocesses 2 tests/plugin tests/with_torch "$@"
